package adminapi

import (
	"slices"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// A log is read for a backup about logPage bytes at a time, in pieces that fit a frame.
const logPage, logPiece = 4 << 20, 256 << 10

func (rt *Router) audit(_ admin.Caller, q admin.AuditQuery) ([]admin.AuditEntry, *wire.Refusal) {
	entries, err := rt.Records.AuditLog(q.Last)
	return entries, rt.Records.Refusal(err)
}

func (rt *Router) logs(admin.Caller, admin.None) ([]admin.Log, *wire.Refusal) {
	logs, err := rt.Store.Logs()
	return logs, rt.Records.Refusal(err)
}

func (rt *Router) readLog(_ admin.Caller, l admin.Log) (pieces []admin.LogPiece, _ *wire.Refusal) {
	size := 0
	err := rt.Store.Entries(l, func(seq uint64, entry []byte) bool {
		for data := range slices.Chunk(entry, logPiece) {
			pieces = append(pieces, admin.LogPiece{Seq: seq, Data: data})
		}
		size += len(entry)
		return size < logPage
	})
	return pieces, rt.Records.Refusal(err)
}
