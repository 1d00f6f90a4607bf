package records

import "errors"

const (
	// MaxValue is the size in bytes of the largest value or audit entry. It has room for the
	// largest event in base64 with the longest credential, and a backup sends it in one frame.
	MaxValue = 512 << 10
	// MaxAudit is how many entries the audit log keeps.
	MaxAudit = 100_000
)

// ErrBusy is wrapped by the error of waiting too long for the cluster lock.
var ErrBusy = errors.New("another process of the cluster is making a long change")

// A Record is a key with its latest value, which is nil if it has been deleted.
type Record struct {
	Key   string
	Value []byte
}

// A Store keeps records and an audit log. A write returns only once it is safe.
type Store interface {
	Put(key string, value []byte) error
	Delete(key string) error
	// Get returns nil if there is no such key.
	Get(key string) ([]byte, error)
	// All returns every record, in the order of their keys.
	All() ([]Record, error)
	// Append adds an entry to the audit log.
	Append(entry []byte) error
	// Last returns up to n of the audit log's latest entries, the oldest first.
	Last(n int) ([][]byte, error)
	// Lock is described at [DB.Lock]. It does as Sync does before it returns. With a nil apply, it
	// passes over all that has been written, for a caller that goes on to read All.
	Lock(apply func([]Record)) (unlock func(), _ error)
	// Sync gives apply what other processes have written since the last call, in batches and in the
	// order of writing, less any record that has been replaced. No two calls of apply overlap.
	Sync(apply func([]Record)) error
	Close() error
}
