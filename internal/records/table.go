package records

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Table is the records whose keys start with one prefix. The rest of a key is the record's name,
// and its value is V as JSON. A V of [jsontext.Value] is stored and read as it is, unparsed.
type Table[V any] struct {
	store  Store
	prefix string
}

// NewTable returns the table with a prefix such as "invite.".
func NewTable[V any](db *DB, prefix string) Table[V] { return Table[V]{db.store, prefix} }

// Put sets a record. A name is words of a-z, 0-9, _ and -, joined by dots.
func (t Table[V]) Put(name string, value V) error {
	text, err := encode(value)
	if err != nil {
		return err
	}
	return t.store.Put(t.prefix+name, text)
}

// Delete removes a record, which need not exist.
func (t Table[V]) Delete(name string) error { return t.store.Delete(t.prefix + name) }

// Get reads a record from the store. It returns nil if there is none.
func (t Table[V]) Get(name string) (*V, error) {
	text, err := t.store.Get(t.prefix + name)
	if err != nil {
		return nil, err
	}
	value, err := decode[V](text)
	if err != nil {
		return nil, fmt.Errorf("the store's record %s is damaged: %w; restore a backup", t.prefix+name, err)
	}
	return value, nil
}

// A Reader takes the records of one table into memory, for [DB.Load] and [DB.Follow].
type Reader struct {
	prefix string
	take   func(name string, text []byte) (changed bool, _ error)
}

// Reader returns a Reader that calls take with each record. take may keep the value, which is nil
// for a deletion; Load has none of those. take reports whether its owner has work to do after the
// batch, and an error if the record is damaged.
func (t Table[V]) Reader(take func(name string, value *V) (changed bool, _ error)) Reader {
	return Reader{t.prefix, func(name string, text []byte) (bool, error) {
		value, err := decode[V](text)
		if err != nil {
			return false, err
		}
		return take(name, value)
	}}
}

// read passes over another table's record.
func (reader Reader) read(r Record) (changed bool, _ error) {
	name, ours := strings.CutPrefix(r.Key, reader.prefix)
	if !ours {
		return false, nil
	}
	return reader.take(name, r.Value)
}

func encode[V any](value V) ([]byte, error) {
	if raw, ok := any(value).(jsontext.Value); ok {
		return raw, nil
	}
	return json.Marshal(value, jsontext.AllowInvalidUTF8(true))
}

func decode[V any](text []byte) (*V, error) {
	if text == nil {
		return nil, nil
	}
	value := new(V)
	if raw, ok := any(value).(*jsontext.Value); ok {
		*raw = text
		return value, nil
	}
	if err := json.Unmarshal(text, value); err != nil {
		return nil, err
	}
	return value, nil
}
