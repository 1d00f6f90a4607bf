package desk

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/records"
)

func (d *Desk) load(now time.Time, records []records.Record) error {
	// An index comes after its parts.
	for _, indexes := range []bool{false, true} {
		for _, r := range records {
			if strings.HasPrefix(r.Key, listKind+".") != indexes {
				continue
			}
			if _, err := d.take(now, r); err != nil {
				return fmt.Errorf("the store's record %s is damaged: %w; restore a backup", r.Key, err)
			}
		}
	}
	d.shelf.dropLoose()
	d.table.Expire(now)
	d.reconsider(now)
	return nil
}

// Apply takes in what other processes of the site have stored.
func (d *Desk) Apply(now time.Time, records []records.Record) {
	d.writing.Lock()
	var changed, heard bool
	for _, r := range records {
		binds, err := d.take(now, r)
		if changed = changed || binds; err != nil {
			d.setup.Monitor.Log.Error("cannot read what another process has stored; run one version of weir", "key", r.Key, "error", err)
		}
		heard = heard || strings.HasPrefix(r.Key, reportKind+".") || strings.HasPrefix(r.Key, pardonKind+".")
	}
	changed = heard && d.reconsider(now) || changed
	d.writing.Unlock()
	if changed {
		d.tell()
	}
}

// take reports whether a record may have changed the table, a verdict or the serial.
func (d *Desk) take(now time.Time, r records.Record) (binds bool, _ error) {
	kind, name, _ := strings.Cut(r.Key, ".")
	id, _ := identity.ParseID(name)
	switch gone := r.Value == nil; {
	case kind == partKind:
		d.shelf.takePart(r)
	case kind == listKind:
		return true, d.shelf.takeIndex(&d.table, name, r.Value, d.noteEnds)
	case kind == verdictKind && gone:
		d.forgive(now, id)
		return true, nil
	case kind == verdictKind:
		return true, d.loadVerdict(now, r.Value)
	case kind == reportKind && gone:
		d.reports.remove(r.Key)
	case kind == reportKind:
		return false, d.reports.load(r.Value)
	case kind == pardonKind && gone:
		delete(d.pardons, id)
	case kind == pardonKind:
		return false, d.loadPardon(r.Value)
	case kind == serialKey && !gone:
		return true, d.serial.load(r.Value)
	}
	return false, nil
}
