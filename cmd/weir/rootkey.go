package main

import (
	"log/slog"
	"net"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/identity/home"
)

func rootKeyCommand(g *globals) *cobra.Command {
	const example = "  weir root move /media/usb/weir-root"
	cmd := &cobra.Command{Use: "root", Short: "Take the root's key out of the home", Example: example}
	cmd.AddCommand(withHome(g, &cobra.Command{
		Use:   "move DIR",
		Short: "Move the root's key to a folder that can be taken offline",
		Long: `Copy the root's key to DIR, check that the copy opens, and remove the key from the
home. The relay may be running, and does not need it. "weir rotate issuer" and
"weir rotate root" then take --root DIR. If this is cut short, run it again.`,
		Example: example,
	}, func(h *home.Home, args []string) error {
		if args[0] == "" {
			return badInputf("DIR is empty; name a folder outside the home")
		}
		if err := h.MoveRoot(args[0]); err != nil {
			return err
		}
		return report(g, struct {
			Root string `json:"root"`
			Dir  string `json:"dir"`
		}{h.Credential().Root().String(), args[0]},
			"The root's key is in %s, and no longer in the home. Take that folder offline, with a copy of the age identity or passphrase that opens the home. Earlier backups still hold the key.", args[0])
	}))
	return cmd
}

// warnOfRoot is for a relay that starts to listen at an address, which others know as public.
func warnOfRoot(h *home.Home, log *slog.Logger, listening net.Addr, public string) {
	if h.HasRoot() && (!isLoopback(listening.String()) || public != "" && !isLoopback(public)) {
		log.Warn("this relay can be reached from other machines, and the root key is in its home, where a thief could take the organisation for good; "+
			"move it to a disk that you keep offline with `weir root move DIR`", "home", h.Dir())
	}
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}
