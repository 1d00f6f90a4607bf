package typeregistry

// A sketch has a bit set for each run of three bytes in some texts. A search compares sketches,
// which lie side by side in memory, and reads only the texts that may have its words.
type sketch [8]uint64

func sketchOf(texts ...string) (s sketch) {
	for _, text := range texts {
		for i := range len(text) - 2 {
			bit := (uint32(text[i])<<16 | uint32(text[i+1])<<8 | uint32(text[i+2])) * 0x9e3779b1 >> 23
			s[bit/64] |= 1 << (bit % 64)
		}
	}
	return s
}

// mayHave can answer a wrong yes, never a wrong no.
func (s *sketch) mayHave(words *sketch) bool {
	for i := range s {
		if words[i]&^s[i] != 0 {
			return false
		}
	}
	return true
}
