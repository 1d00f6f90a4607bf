package records

import (
	"cmp"
	"errors"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/internal/admin"
)

// Audit logs a change that has been made. Failing to does not undo the change.
func (db *DB) Audit(e admin.AuditEntry) {
	db.log.Info("changed", "reason", e.Action, "by", e.Name, "detail", e.Detail)
	text, err := encode(e)
	if err == nil {
		err = db.store.Append(text)
	}
	db.LogFailure(err)
}

// AuditLog returns up to n of the latest entries, the oldest first. If some are damaged, it
// returns the others with an error.
func (db *DB) AuditLog(n int) ([]admin.AuditEntry, error) {
	texts, err := db.store.Last(max(1, min(n, MaxAudit)))
	entries := make([]admin.AuditEntry, 0, len(texts))
	for _, text := range texts {
		var e admin.AuditEntry
		if damage := json.Unmarshal(text, &e); damage != nil {
			err = cmp.Or(err, damage)
			continue
		}
		entries = append(entries, e)
	}
	return entries, err
}

// Backup returns the records and the audit log, as a backup has them.
func (db *DB) Backup() ([]admin.Record, error) { return Backup(db.store) }

// Backup is [DB.Backup] for a store that is not in use.
func Backup(s Store) (items []admin.Record, _ error) {
	all, err := s.All()
	entries, auditErr := s.Last(MaxAudit)
	for _, r := range all {
		items = append(items, admin.Record{Key: r.Key, Value: r.Value})
	}
	for _, entry := range entries {
		items = append(items, admin.Record{Value: entry})
	}
	return items, errors.Join(err, auditErr)
}
