// Package topology turns what relays say of their links into the trees that events
// follow. Relays that hold the same link state get the same trees.
//
// # Link state
//
// Link state is a flooded notice of kind 6 ("weir/1 link state") with the type "*" and a subject of zeros. It lasts
// at most 15 minutes, and weir signs it again after 5. It counts by its key alone, even under a root that is not
// trusted, so that all relays have the same graph.
//
//	{"links": [{"peer": ID, "cost": 1, "whole": ["quake"], "partly": ["alert"]}],
//	 "trusts": [{"root": TAG, "whole": ["*"]}, {"root": TAG, "whole": ["quake"], "partly": ["alert"]}]}
//
// "whole" lists families, "partly" those of which only some subtypes apply, and "*" is every family. There are at
// most 1,024 links, each with a cost from 1 to 1,000 and up to 512 families in each list. If the links' families take
// more than 40 KiB, weir shortens the longest lists and puts "*" in their "partly".
//
// "trusts" has every root that the relay trusts, including its own, their successors and former ones. There are at
// most 512 roots, each with up to 256 families. If a peer or a root is named twice, the first entry counts.
//
// A member of a self-linking mesh adds "member": {"address": "HOST:PORT", "dials": true}. Others may dial it at the
// address, which is optional and has up to 300 bytes. "dials" says that it chooses links too. Package durable
// specifies the member "logs".
//
// # Trees
//
// A family has one tree for each root of its publishers.
//
// For a family, a link's cost at one end is its "cost" if "whole" has the family, and 100,000 more if only "partly"
// has it. "spare": true adds 50,000. A link counts if both ends give it a cost, and then has the higher one.
//
// For a family and a root, a relay has rank 0 if it trusts the root for the whole family, 1 if for part of it, and
// otherwise 2. A link has the higher rank of its ends, and at least 1 if it carries only part of the family. The tree
// is built over the relays that such links connect:
//
//  1. It starts at the relay of rank 0 or 1 with the highest SHA-256("weir/1 rendezvous" ‖ 00 ‖ family ‖ 00 ‖ id).
//  2. It grows by one link at a time that adds a relay. The lowest rank wins, then the shortest path from the start,
//     then the lowest ids of parent and child.
//  3. Leaves of rank 2 are removed, until there is none.
//
// So if a path of trusting relays joins two relays, the tree joins them by such a path. A relay of rank 2 stays only
// between relays that have no such path. It refuses the tree's advertisements, so that it is sent no live events, and
// it makes gaps for the relays beyond it.
package topology
