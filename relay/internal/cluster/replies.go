package cluster

// ShareReply gives the other processes a reply whose request one of them may have admitted.
func (p *Process) ShareReply(body []byte) {
	if p.sender != nil {
		p.sender.send(&message{Reply: true}, body)
	}
}
