package journal

import (
	"cmp"
	"slices"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/store"
)

// maxUsageRows bounds the logs that are shown by name.
const maxUsageRows = 20

// DiskUse returns nil unless the store is embedded.
func (j *Journal) DiskUse() *admin.DiskUse {
	if j.setup.Store == nil {
		return nil
	}
	usage, ok := j.setup.Store.Usage()
	if !ok {
		return nil
	}
	use := &admin.DiskUse{Store: usage.Bytes, SetAside: usage.Aside}
	use.Free, use.Total = j.setup.Store.DiskSpace()
	byType := map[string]int64{}
	for _, l := range j.Logs() {
		eventType, _ := policies.CutValuesLog(l.Type)
		if l.Kind().IsMQTT() {
			eventType = policies.DescribeLog(l.Type)
		}
		byType[eventType] += usage.Logs[l.name] + usage.Logs[l.name+store.ChainsSuffix]
	}
	for eventType, bytes := range byType {
		use.Logs = append(use.Logs, admin.LogUse{Type: eventType, Bytes: bytes})
	}
	slices.SortFunc(use.Logs, func(a, b admin.LogUse) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Type, b.Type)) })
	use.Logs = use.Logs[:min(len(use.Logs), maxUsageRows)]
	return use
}
