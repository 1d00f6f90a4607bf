package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/internal/admin"
)

// deviceRenewable outlasts any device, since none can be expected to ask for more.
const deviceRenewable = 36500 * day

type deviceAdder struct {
	claimFlags
	from    string
	request admin.NewDevices
	names   []string
}

func deviceAddCommand(g *globals) *cobra.Command {
	var a deviceAdder
	cmd := withDevices(g, &cobra.Command{
		Use:   "add [NAME]",
		Short: "Make a device, and print its password",
		Long: `Make an identity whose key the relay holds, and print its password, which is shown only once.
The device's user name is NAME, which no other live identity may have. The relay renews its credential.

--from reads many names: one a line, or the column "name" of a CSV or TSV file. It prints a name,
a tab and a password for each. A name that cannot be given is reported and passed over, and the
exit status is then 3. So after a failure the same command adds just the devices that are missing.`,
		Example: `  weir device add gauge-7 --publish tide --rate 10
  weir device add --from gauges.txt --publish 'tide: station = $publisher' > passwords.tsv
  weir device add gauge-8 --token TOKEN --relay edge.example.org:7460`,
		PreRunE: a.prepare,
	}, func(s *deviceSession, _ []string) error {
		if a.from == "" {
			return a.addOne(s)
		}
		return a.addMany(s)
	})
	a.register(cmd)
	a.renewable = duration(deviceRenewable)
	f := cmd.Flags()
	f.Lookup("role").Hidden = true
	f.Lookup("ttl").Usage = "how long each of its credentials lasts"
	renewable := f.Lookup("renewable")
	renewable.Usage, renewable.DefValue = "how long the relay keeps renewing it; 0 is never", a.renewable.String()
	f.StringVar(&a.from, "from", "", "add a device for each name in this `FILE`, or - for standard input")
	f.StringVar(&a.request.Token, "token", "", "take the terms from an invite's `TOKEN`, or - for standard input; a relay without the issuer's key needs this")
	return cmd
}

func (a *deviceAdder) prepare(cmd *cobra.Command, args []string) (err error) {
	switch {
	case len(a.roles) > 0:
		return badInputf("a device can have no role; leave out --role, or use `weir issue`")
	case a.from != "" && len(args) > 0:
		return badInputf("--from has the names; leave out NAME")
	case a.from == "-" && a.request.Token == "-":
		return badInputf("--from and --token cannot both read standard input; put the names in a file")
	case a.from == "" && len(args) == 0:
		return badInputf("NAME is missing; say what the device is called, or give --from")
	}
	if cmd.Flags().Changed("token") {
		for _, name := range []string{"publish", "subscribe", "wide", "domain", "rate", "burst", "byte-rate", "ttl", "renewable"} {
			if cmd.Flags().Changed(name) {
				return badInputf("--token has the terms of its invite; leave out --%s", name)
			}
		}
		token, err := readToken([]string{a.request.Token})
		if err != nil {
			return err
		}
		a.request.Token = token.Encode()
	}
	if a.request.Terms, err = a.read(); err != nil {
		return err
	}
	a.names = args
	if a.from != "" {
		a.names, err = readDeviceNames(a.from)
	}
	return err
}

// add returns the devices that were made, and those that were passed over.
func (a *deviceAdder) add(s *deviceSession, names []string) (made []deviceLogin, refused []admin.AddedDevice, _ error) {
	request, passwords := a.request, make([]string, len(names))
	for i, name := range names {
		wanted := admin.DevicePassword{Name: name}
		passwords[i], wanted.Hash = admin.NewPassword()
		request.Devices = append(request.Devices, wanted)
	}
	added, err := s.add(request)
	if err != nil || len(added) != len(names) {
		return nil, nil, cmp.Or(err, errNoDevice)
	}
	for i, d := range added {
		if d.Refused != "" {
			refused = append(refused, d)
		} else {
			made = append(made, deviceLogin{d.Name, d.ID, passwords[i]})
		}
	}
	return made, refused, nil
}

func (a *deviceAdder) addOne(s *deviceSession) error {
	made, refused, err := a.add(s, a.names)
	switch {
	case err != nil:
		return err
	case len(refused) > 0:
		return badInputf("%s", printable(refused[0].Refused))
	}
	note("Added the device %q, id %s. Its password is shown only now; `weir device reset` makes another.", made[0].Name, made[0].ID)
	a.warn()
	return printResult(s.globals, made[0], made[0].Password)
}

func (a *deviceAdder) warn() {
	if a.request.Token == "" {
		warnOfNoGrants(a.request.Terms)
	}
}

// addMany prints each call's passwords before it makes the next, so that a failure leaves few in doubt.
func (a *deviceAdder) addMany(s *deviceSession) error {
	var added, passed int
	for names := range slices.Chunk(a.names, admin.MaxNewDevices) {
		made, refused, err := a.add(s, names)
		if err == nil {
			err = printLogins(s.globals, made)
		}
		if err != nil {
			if added+passed > 0 || !isPermanent(err) {
				note("Stopped after adding %s. Run the command again for the rest. If it then finds a name from %q to %q taken, "+
					"and you have no password for it, use `weir device reset`.", plural(added, "device", "devices"), names[0], names[len(names)-1])
			}
			return err
		}
		for _, d := range refused {
			note("%.80q was not added: %s", d.Name, printable(d.Refused))
		}
		added, passed = added+len(made), passed+len(refused)
	}
	if passed > 0 {
		return summaryError{exitRefused, fmt.Sprintf("added %s, and passed over %s", plural(added, "device", "devices"), plural(passed, "name", "names"))}
	}
	note("Added %s. The passwords are shown only now; `weir device reset` makes another.", plural(added, "device", "devices"))
	a.warn()
	return nil
}

func printLogins(g *globals, logins []deviceLogin) error {
	if g.json {
		return printJSON(logins...)
	}
	var lines []byte
	for _, l := range logins {
		lines = fmt.Appendf(lines, "%s\t%s\n", printable(l.Name), l.Password)
	}
	_, err := stdout.Write(lines)
	return err
}
