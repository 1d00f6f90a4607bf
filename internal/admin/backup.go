package admin

import "github.com/go-json-experiment/json/jsontext"

// The calls that read a relay's store. They need the admin role.
const (
	Backup Method[None, Record] = "backup"
	Logs   Method[None, Log]    = "logs"
	// ReadLog answers with the first few megabytes of a log's entries from First to Last.
	ReadLog Method[Log, LogPiece] = "log.read"
)

// A Record is one item of a relay's store: a key's value, the start of a log, one of that
// log's entries, or else, with only a value, an entry of the audit log.
type Record struct {
	Key   string         `json:"key"`
	Value jsontext.Value `json:"value,omitzero"`
	Log   *Log           `json:"log,omitzero"`
	Entry []byte         `json:"entry,omitzero"`
}

// A Log holds a retained type's events, in entries that are numbered from First to Last.
type Log struct {
	Name  string  `json:"name"`
	Age   Seconds `json:"age"`
	Size  int64   `json:"size"`
	First uint64  `json:"first"`
	Last  uint64  `json:"last"`
}

// A LogPiece is the next part of the entry with the number Seq.
type LogPiece struct {
	Seq  uint64 `json:"seq"`
	Data []byte `json:"data"`
}
