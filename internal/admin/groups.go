package admin

import (
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

// The calls about worker groups. Any party may make them; the group says who is answered.
const (
	// Groups describes one group, or without a name all of the caller's own.
	Groups       Method[GroupQuery, Group]      = "groups"
	GroupDead    Method[GroupQuery, DeadJob]    = "group.dead"
	GroupRetry   Method[GroupQuery, GroupCount] = "group.retry"
	GroupDiscard Method[GroupQuery, GroupCount] = "group.discard"
	GroupDelete  Method[GroupQuery, None]       = "group.delete"
)

// A GroupQuery names a group, as NAME or OWNER/NAME.
type GroupQuery struct {
	Name string `json:"name,omitempty"`
	// IDs chooses among the events that are set aside. None is all.
	IDs []string `json:"ids,omitempty"`
	// After is the Number of the last one on the page before.
	After uint64 `json:"after,omitzero"`
}

// A Group is a worker group with its backlog.
type Group struct {
	Owner    string   `json:"owner"`
	Name     string   `json:"name"`
	Type     string   `json:"type"`
	Filter   string   `json:"filter,omitempty"`
	Attempts int      `json:"attempts,omitzero"`
	Members  []string `json:"members,omitempty"`
	Home     string   `json:"home"` // the name of the relay that keeps it
	// OutOfReach says that the home has not answered, so that only the names and the type are known.
	OutOfReach bool `json:"out_of_reach,omitzero"`

	Workers  int `json:"workers"`
	Waiting  int `json:"waiting"`
	InFlight int `json:"in_flight"`
	SetAside int `json:"set_aside"`
	// NoRoom is how many jobs have had their attempts, but are still tried, for want of room to set them aside.
	NoRoom int `json:"no_room,omitzero"`
	// Counting says that more may be waiting than have been counted.
	Counting bool `json:"counting,omitzero"`
}

// A DeadJob is an event that was set aside after its last attempt.
type DeadJob struct {
	Number   uint64    `json:"number"` // rises with each
	Proof    string    `json:"proof"`
	Mark     wire.Mark `json:"mark,omitzero"`
	Attempts int       `json:"attempts"`
	Why      string    `json:"why"`
	Time     time.Time `json:"time"`
}

// A GroupCount is how many events a call has covered.
type GroupCount struct {
	Events int `json:"events"`
}
