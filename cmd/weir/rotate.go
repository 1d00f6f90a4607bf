package main

import (
	"cmp"
	"crypto/ed25519"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
)

const day = 24 * time.Hour

func rotateCommand(g *globals) *cobra.Command {
	overlap := duration(time.Hour)
	cmd := withSession(g, &cobra.Command{
		Use:   "rotate",
		Short: "Replace this home's key, its issuer or its root",
		Long: `Replace this home's key, and so its id. The name and grants stay. Restart programs
that use the home within --overlap, after which the old key is refused.`,
		Example: "  weir rotate\n  weir rotate --overlap 0",
	}, func(s *session, _ []string) error { return rotateKey(s, overlap) })
	cmd.Flags().Var(&overlap, "overlap", "how long the old key still works")
	cmd.AddCommand(rotateIssuerCommand(g), rotateRootCommand(g))
	return cmd
}

func rotateKey(s *session, overlap duration) error {
	next, err := s.home.NextKey()
	if err != nil {
		return err
	}
	old := s.id.Credential.ID()
	issued, err := callOne(s, admin.Rotate, admin.Rotation{
		Key: next.Key.Public().(ed25519.PublicKey), Proof: ed25519.Sign(next.Key, admin.RotationMessage(old)), Overlap: overlap.seconds(),
	})
	if isPermanent(err) {
		next.Discard()
	}
	if err != nil {
		return err
	}
	// The call may have brought news of a new root.
	h, err := s.home.Reopen()
	if err != nil {
		return err
	}
	c, err := h.Roots().Verify(issued.Credential)
	if err != nil {
		return err
	}
	if err := h.Replace(&identity.Identity{Key: next.Key, Credential: c}); err != nil {
		return fmt.Errorf("%w; then run `weir rotate` again, before the old key's overlap ends", err)
	}
	next.Discard()
	return report(s.globals, c, "%q now has the id %s. The old one, %s, works until %s.",
		c.Name(), c.ID(), old, timestamp(time.Now().Add(time.Duration(overlap))))
}

func rotationFlags(cmd *cobra.Command, r *home.Rotation, overlap time.Duration, what string) {
	r.Overlap = overlap
	cmd.Flags().StringVar(&r.Root, "root", "", "the `DIR` with the root's key, if that is not in the home")
	cmd.Flags().Var((*duration)(&r.Overlap), "overlap", "how long credentials under the old "+what+" still count")
}

func rotateIssuerCommand(g *globals) *cobra.Command {
	var r home.Rotation
	cmd := &cobra.Command{
		Use:   "issuer",
		Short: "Replace this home's issuer",
		Long: `Give this home a new issuer, signed by the root. Holders move to it as they renew.

With --stolen the old issuer is revoked at once, and the relay and the operator get new
keys too. Holders that the relay has a record of move over; any other is refused.`,
		Example: "  weir rotate issuer\n  weir rotate issuer --stolen --root /media/usb/weir-root",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if r.Stolen && cmd.Flags().Changed("overlap") {
				return badInputf("a stolen issuer gets no overlap; leave out --overlap")
			}
			c, err := rotateAuthority(g, (*home.Home).RotateIssuer, &r)
			if err != nil {
				return err
			}
			if r.Stolen {
				return report(g, c, "The issuer is now %s, and the old one is revoked. Look through `weir ids` and `weir audit`, and revoke whatever you do not know. "+
					"The relay has a new CA too: if it runs --mqtt or --web without --tls-cert, restart it, and give devices `weir trust export --tls`.", c.ID())
			}
			return report(g, c, "The issuer is now %s. The old one's credentials count until %s, and are renewed under the new.", c.ID(), timestamp(r.Now.Add(r.Overlap)))
		},
	}
	rotationFlags(cmd, &r, 7*day, "issuer")
	cmd.Flags().BoolVar(&r.Stolen, "stolen", false, "revoke the old key at once, because someone else has it")
	return cmd
}

func rotateRootCommand(g *globals) *cobra.Command {
	var r home.Rotation
	cmd := &cobra.Command{
		Use:   "root",
		Short: "Replace this home's root",
		Long: `Make a new root, which the old one names as its successor. Your relays and
clients follow by themselves, and so do the organisations that trust the old root.`,
		Example: "  weir rotate root\n  weir rotate root --root /media/usb/weir-root --root-out /media/usb/weir-root-2",
		RunE: func(*cobra.Command, []string) error {
			if r.Root != "" && r.RootOut == "" {
				return badInputf("the root is kept outside the home; name a new folder for its successor with --root-out")
			}
			c, err := rotateAuthority(g, (*home.Home).RotateRoot, &r)
			if err != nil {
				return err
			}
			return report(g, c, "The root is now %s, with its key in %s. The old one ends at %s. Make a new backup.",
				c.Root(), cmp.Or(r.RootOut, "the home"), timestamp(r.Now.Add(r.Overlap)))
		},
	}
	rotationFlags(cmd, &r, 30*day, "root")
	cmd.Flags().StringVar(&r.RootOut, "root-out", "", "keep the new root's key in this `DIR`, to be taken offline")
	return cmd
}

func rotateAuthority(g *globals, rotate func(*home.Home, home.Rotation) (*identity.Credential, error), r *home.Rotation) (*identity.Credential, error) {
	h, err := g.openHome()
	if err != nil {
		return nil, err
	}
	r.Now = time.Now()
	c, err := rotate(h, *r)
	if err == nil && h.Running() {
		if err := notifyRelay(g, h); err != nil {
			note("warning: the relay has not confirmed the change: %v; check with `weir status`", err)
		}
	}
	return c, err
}

// notifyRelay makes a running relay read its home now, which a handshake does.
func notifyRelay(g *globals, h *home.Home) error {
	h, err := h.Reopen()
	if err != nil {
		return err
	}
	s, err := newSession(g, h, duration(callTimeout))
	if err != nil {
		return err
	}
	_, err = call(s, admin.Status, admin.None{})
	return err
}
