package admin

import "time"

// TypeUsages searches the names of the types that have had events, or have an owner or a rule of retention.
const TypeUsages Method[Search, Page[TypeUsage]] = "type.usage"

// A TypeUsage is a type with its traffic, and with what holds for it. That may be stated for a type above it.
type TypeUsage struct {
	// Name is "*" for the events of the types that there was no room to count by name.
	Name string `json:"name"`
	TypeTraffic
	Owned  *TypeSummary `json:"owned,omitzero"`
	Events *Retained    `json:"events,omitzero"`
	Values *Retained    `json:"values,omitzero"`
}

// TypeTraffic counts the admitted events of one type, without those of the types below it.
type TypeTraffic struct {
	Rate       float64   `json:"rate"` // events a second, over the last ten seconds
	LastMinute int64     `json:"last_minute"`
	Total      int64     `json:"total"` // since the relay started, or since the type made room for another
	Latest     time.Time `json:"latest,omitzero"`
}
