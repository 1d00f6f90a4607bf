package adminapi

import (
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/wire"
)

// columns answers from the policy's schema for those who may publish the type, and else from as much of an owner's as the caller may discover.
func (rt *Router) columns(c admin.Caller, asked admin.Header) ([]schema.Column, *wire.Refusal) {
	if _, granted := c.Credential.PublishScope(asked.Type); !granted || len(asked.Names) > layout.MaxAttributes {
		return nil, wire.Refuse(wire.NotGranted, "ask about at most 1,024 columns, of a type that this credential may publish")
	}
	checker := rt.Gate.PolicySchema(asked.Type)
	if checker == nil {
		for checker = range rt.Types.Visible(asked.Type, c.Credential) {
			break
		}
	}
	return checker.Columns(asked.Names), nil
}
