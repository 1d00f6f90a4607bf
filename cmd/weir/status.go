package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
)

func statusCommand(g *globals) *cobra.Command {
	return withSession(g, &cobra.Command{
		Use:     "status",
		Short:   "Print the running relay's status and counters",
		Example: "  weir status\n  weir status --relay relay.example:7460 --json",
	}, func(s *session, _ []string) error {
		st, err := callOne(s, admin.Status, admin.None{})
		if err != nil {
			return err
		}
		if g.json {
			return printJSON(st)
		}
		rows := [][]string{
			{"relay", st.Relay.String()},
			{"address", s.address},
			{"root", st.Root.String()},
			{"started", timestamp(st.Started)},
			{"credential expires", timestamp(st.Expires)},
			{"issuer expires", timestamp(st.IssuerExpires)},
			{"connections", strconv.Itoa(st.Connections)},
			{"subscriptions", strconv.Itoa(st.Subscriptions)},
			{"stored subscriptions", describeStored(st.Stored)},
			{"current values", strconv.Itoa(st.CurrentKeys)},
			{"events admitted", strconv.FormatInt(st.Admitted, 10)},
			{"identities", strconv.Itoa(st.Holders)},
			{"open invites", strconv.Itoa(st.Invites)},
			{"revocations", strconv.Itoa(st.Revocations)},
			{"trusted roots", strconv.Itoa(st.TrustedRoots)},
			{"open enrolment", strconv.FormatBool(st.OpenEnrolment)},
			{"listings", strconv.Itoa(st.Listings)},
			{"allowed", strconv.Itoa(st.Allowed)},
			{"zone serial", strconv.FormatUint(uint64(st.Serial), 10)},
		}
		for _, group := range st.Groups {
			rows = append(rows, []string{"group " + group.Owner + "/" + group.Name, describeBacklog(&group)})
		}
		rows = append(rows, diskRows(st.Disk)...)
		for i, p := range st.Processes {
			text := p.Address
			if i == 0 {
				text += ", whose counts these are"
			}
			if p.Links {
				text += ", which keeps the links"
			}
			rows = append(rows, []string{"process", text})
		}
		peers, err := call(s, admin.Peers, admin.None{})
		if err != nil {
			return err
		}
		if len(peers) > 0 {
			rows = append(rows, []string{"links", checkLinks(peers).Message})
		}
		if st.Spam.Cases > 0 {
			rows = append(rows, []string{"suspect", describeSpamTotal(st.Spam)})
		}
		for _, r := range st.Ladder {
			label := "identities " + string(r.Step)
			if r.Observed {
				label = "identities that would be " + string(r.Step)
			}
			rows = append(rows, []string{label, strconv.Itoa(r.Identities)})
		}
		for _, r := range st.Refusals {
			count := strconv.FormatInt(r.Count, 10)
			if r.Events > 0 {
				count += " (" + events(r.Events) + ")"
			}
			rows = append(rows, []string{fmt.Sprintf("%s: %s", verbOf(r.Observed), r.Reason), count})
		}
		for _, warning := range st.Warnings {
			rows = append(rows, []string{"warning", warning})
		}
		return printRows(rows)
	})
}

func describeBacklog(g *admin.Group) string {
	if g.OutOfReach {
		return fmt.Sprintf("of %s, at the relay %s, which is out of reach", g.Type, g.Home)
	}
	text := fmt.Sprintf("%d waiting, %d in flight, %d set aside; of %s, at the relay %s, workers: %d", g.Waiting, g.InFlight, g.SetAside, g.Type, g.Home, g.Workers)
	if g.Counting {
		return "at least " + text
	}
	return text
}

func diskRows(disk *admin.DiskUse) [][]string {
	if disk == nil {
		return nil
	}
	rows := [][]string{{"store on disk", aboutSize(disk.Store)}}
	for _, l := range disk.Logs {
		rows = append(rows, []string{"log of " + l.Type, aboutSize(l.Bytes)})
	}
	if disk.Total > 0 {
		rows = append(rows, []string{"disk free", aboutSize(disk.Free) + " of " + aboutSize(disk.Total)})
	}
	return rows
}

func aboutSize(bytes int64) string {
	size, unit := float64(bytes)/1024, 0
	for ; size >= 1024 && unit < 3; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGT"[unit])
}

func auditCommand(g *globals) *cobra.Command {
	var query admin.AuditQuery
	cmd := withSession(g, &cobra.Command{
		Use:     "audit",
		Short:   "Print who changed what on the relay, oldest first",
		Example: "  weir audit\n  weir audit --last 1000 --json",
		PreRunE: func(*cobra.Command, []string) error {
			if query.Last < 1 {
				return badInputf("--last must be at least 1")
			}
			return nil
		},
	}, func(s *session, _ []string) error {
		return callTable(s, admin.Audit, query, "TIME BY FROM ACTION DETAIL", func(e admin.AuditEntry) []string {
			return []string{timestamp(e.Time), partyOf(e.Name, e.By), e.Address, e.Action, e.Detail}
		})
	})
	cmd.Flags().IntVar(&query.Last, "last", 100, "how many of the latest entries to print")
	return cmd
}

func describeStored(s admin.StoredStatus) string {
	text := strconv.Itoa(s.Subscriptions)
	if s.Lag > 0 {
		text += fmt.Sprintf(", of which %d behind; the slowest is %q, by %v", s.Behind, s.Slowest, s.Lag.Duration().Round(time.Millisecond))
	}
	if len(s.OutOfReach) > 0 {
		text += fmt.Sprintf("; the logs at %q are out of reach", s.OutOfReach)
	}
	return text
}
