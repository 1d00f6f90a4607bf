package relay_test

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/natstest"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay"
	"github.com/weir-relay/weir/relay/internal/devices"
)

var deviceAddr = netip.MustParseAddr("192.0.2.7")

// A custodian is a relay whose devices a test logs in without a protocol.
type custodian struct {
	*tb.Bed
	t     *testing.T
	table *devices.Table
}

func (c *custodian) opener(open func(relay.Config) (*relay.Relay, error)) func(relay.Config) (*relay.Relay, error) {
	return func(cfg relay.Config) (*relay.Relay, error) {
		r, err := open(cfg)
		if err == nil {
			c.table = r.DeviceTable()
		}
		return r, err
	}
}

func startCustodian(t *testing.T, policy string, open func(relay.Config) (*relay.Relay, error)) *custodian {
	c := &custodian{t: t}
	c.Bed = tb.StartAtHome(t, tb.Memory(), policy, c.opener(open))
	return c
}

func (c *custodian) addGauge() (password string) {
	c.t.Helper()
	password, hash := admin.NewPassword()
	request := admin.NewDevices{Terms: admin.Terms{Publish: []string{"quake"}, TTL: 86400, Renewable: 3650 * 86400}, Devices: []admin.DevicePassword{{Name: "gauge", Hash: hash}}}
	added, again := tb.Call(c.Bed, admin.DeviceAdd, request)[0], tb.Call(c.Bed, admin.DeviceAdd, request)[0]
	if added.Refused != "" || again != added {
		c.t.Fatalf("got %+v, and for the same request %+v", added, again)
	}
	return password
}

func (c *custodian) login(name, password string) *devices.Login {
	c.t.Helper()
	l, r := c.table.Login(c.t.Context(), deviceAddr, name, []byte(password))
	if r != nil {
		c.t.Fatalf("%s: %v", name, r)
	}
	tb.Check(c.t, l.Credential.ValidAt(time.Now()))
	return l
}

func (c *custodian) wantRefused(r *wire.Refusal, reason wire.Reason, text string) {
	c.t.Helper()
	if r == nil || r.Reason != reason || !strings.Contains(r.Message, text) {
		c.t.Fatalf("got %v, want %s with %q", r, reason, text)
	}
}

func (c *custodian) wantEnded(l *devices.Login, reason wire.Reason, text string) {
	c.t.Helper()
	_, _, r := c.table.Review(time.Now(), l)
	c.wantRefused(r, reason, text)
}

func TestAGuesserLocksOutNoDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startCustodian(t, "", relay.NewWithoutStore)
		password := c.addGauge()
		for _, addr := range []netip.Addr{deviceAddr, netip.IPv6Loopback()} {
			_, wrongName := c.table.Login(t.Context(), addr, password, []byte("gauge"))
			for range 9 {
				_, r := c.table.Login(t.Context(), addr, "gauge", []byte(password[1:]))
				c.wantRefused(r, wire.Untrusted, wrongName.Message)
			}
			_, r := c.table.Login(t.Context(), addr, "gauge", nil)
			c.wantRefused(r, wire.Rate, "too many")
		}
		c.login("gauge", password)
		for target, want := range map[string]string{"gauge": "wrong password", deviceAddr.String(): "as its user name"} {
			if got := fmt.Sprintf("%+v", tb.Call(c.Bed, admin.Why, admin.Target{Target: target})); !strings.Contains(got, want) || strings.Contains(got+c.Log(), password) {
				t.Errorf("why %s: %s", target, got)
			}
		}
	})
}

func TestADeviceFollowsResetsGrantsAndRevocations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startCustodian(t, "", relay.NewWithoutStore)
		old := c.addGauge()
		first := c.login("gauge", old)
		password, hash := admin.NewPassword()
		tb.Call(c.Bed, admin.DeviceReset, admin.DevicePassword{Name: "gauge", Hash: hash})
		c.wantEnded(first, wire.Untrusted, "reset")
		_, r := c.table.Login(t.Context(), deviceAddr, "gauge", []byte(old))
		c.wantRefused(r, wire.Untrusted, "wrong")
		l := c.login("gauge", password)
		if !l.Key.Equal(first.Key) || l.PasswordID() == first.PasswordID() || l.Credential.Stranger() {
			t.Fatal("a reset changed the key or kept the password's id, or the device is a stranger")
		}

		_, next, _ := c.table.Review(time.Now(), l)
		renewed, _, r := c.table.Review(next, l)
		if r != nil || !next.Before(l.Credential.Expires()) || !renewed.Credential.Expires().After(l.Credential.Expires()) {
			t.Fatalf("no renewal at %v: %v", next, r)
		}
		time.Sleep(3 * day)
		l = c.login("gauge", password)
		if by := l.Credential.Signer(); by.CustodianName != "relay" || by.CustodianID != c.Identity.Credential.Signer().ID {
			t.Fatalf("after a renewal the signer is %+v", by)
		}

		_, operator := tb.OpenHome(t, c.Home)
		_, err := tb.CallAs(c.Bed, operator, admin.Grant, admin.Amendment{Target: "gauge", Terms: admin.Terms{Roles: []identity.Role{identity.RoleAdmin}}, Named: []string{"roles"}})
		wantRefusal(t, err, wire.Invalid, "no role")
		own := tb.NewKey(t)
		_, err = tb.CallAs(c.Bed, &identity.Identity{Key: l.Key, Credential: l.Credential, Roots: operator.Roots}, admin.Rotate,
			admin.Rotation{Key: own.Public().(ed25519.PublicKey), Proof: ed25519.Sign(own, admin.RotationMessage(l.Credential.ID()))})
		wantRefusal(t, err, wire.NotGranted, "is a device")
		tb.Call(c.Bed, admin.Grant, admin.Amendment{Target: "gauge", Terms: admin.Terms{Publish: []string{"tide"}}, Named: []string{"publish"}})
		c.wantEnded(l, wire.Unavailable, "connect again")
		l = c.login("gauge", password)
		if _, granted := l.Credential.PublishScope("tide"); !granted {
			t.Fatal("the new grant is missing")
		}

		tb.Call(c.Bed, admin.Revoke, admin.Target{Target: "gauge"})
		c.wantEnded(l, wire.Revoked, "taken back")
		if successor := c.login("gauge", c.addGauge()); successor.Key.Equal(l.Key) {
			t.Fatal("the name's next device has the revoked key")
		}
		_, r = c.table.Open(t.Context(), l.Credential.Holder())
		c.wantRefused(r, wire.Untrusted, "no longer has")
	})
}

func TestDevicesEnrolOnTheirInvitesTerms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const open = "[enrolment]\nopen = true\npublish = [\"quake\"]\n"
		c := startCustodian(t, open, relay.NewWithoutStore)
		enrol := func(token admin.Token, name string) (*devices.Login, string, *wire.Refusal) {
			time.Sleep(time.Minute)
			return c.table.Enrol(t.Context(), deviceAddr, token.Encode(), name)
		}
		shared, id := invite(c.Bed, "buoy", 2)
		_, _, r := enrol(shared, "0perator")
		c.wantRefused(r, wire.NotGranted, "is taken")
		_, password, _ := enrol(shared, "")
		if l := c.login("buoy-1", password); !l.Credential.Stranger() || l.Credential.Sponsor() != "invite:"+id {
			t.Fatalf("its sponsor is %s", l.Credential.Sponsor())
		}
		tb.Call(c.Bed, admin.Grant, admin.Amendment{Target: id, Terms: admin.Terms{Roles: []identity.Role{identity.RoleAdmin}}, Named: []string{"roles"}})
		if c.login("buoy-1", password).Credential.Has(identity.RoleAdmin) {
			t.Fatal("a device got its invite's new role")
		}
		_, _, r = enrol(shared, "")
		c.wantRefused(r, wire.NotGranted, "no role")

		single, _ := invite(c.Bed, "pier", 1)
		_, password, _ = enrol(single, "")
		if c.login("pier", password).Credential.Stranger() {
			t.Fatal("a single-use invite made a stranger")
		}
		_, _, r = enrol(single, "")
		c.wantRefused(r, wire.Expired, "spent")
		for range 1000 {
			_, _, r = c.table.Enrol(t.Context(), deviceAddr, single.Encode(), "")
		}
		c.wantRefused(r, wire.Rate, "enrols too often")

		anyone := admin.Token{Address: single.Address, Root: single.Root}
		_, _, r = enrol(anyone, "")
		c.wantRefused(r, wire.NotGranted, "proof of work")
		c.Reload(open + "difficulty = 0\n")
		if l, _, r := enrol(anyone, ""); r != nil || l.Credential.Signer().CustodianName != "relay" {
			t.Fatalf("open enrolment without work: %v", r)
		}
	})
}

func TestADeviceKeepsItsKeyThroughRotationsAndARestore(t *testing.T) {
	tb.Long(t)
	c := startCustodian(t, "", relay.New)
	password := c.addGauge()
	key := c.login("gauge", password).Key
	check := func() {
		t.Helper()
		l := c.login("gauge", password)
		h, _ := tb.OpenHome(t, c.Home)
		self, err := h.RelayIdentity()
		tb.Check(t, err)
		if by := l.Credential.Signer(); !l.Key.Equal(key) || by.CustodianID != self.Credential.Signer().ID || by.IssuerID != self.Credential.Signer().IssuerID || l.Credential.Root() != self.Credential.Root() {
			t.Fatalf("its key has changed, or its signer %+v is outdated", by)
		}
	}
	h, _ := tb.OpenHome(t, c.Home)
	_, err := h.RotateRoot(home.Rotation{Now: time.Now()})
	tb.Check(t, err)
	check()
	_, err = h.RotateIssuer(home.Rotation{Now: time.Now(), Stolen: true}) // which replaces the relay's key too
	tb.Check(t, err)
	check()

	var records, backup bytes.Buffer
	for _, r := range tb.Call(c.Bed, admin.Backup, admin.None{}) {
		tb.Check(t, json.MarshalWrite(&records, r))
		records.WriteByte('\n')
	}
	if strings.Contains(records.String(), password) {
		t.Fatal("the store has the password")
	}
	c.Stop()
	h, _ = tb.OpenHome(t, c.Home)
	_, err = h.Backup(&backup, home.BackupOptions{Records: records.Bytes()})
	tb.Check(t, err)
	c.Home = filepath.Join(t.TempDir(), "restored")
	_, err = home.Restore(c.Home, &backup, home.Lock{})
	tb.Check(t, err)
	c.Run("")
	check()
}

// startEdge runs a relay without an issuer, in a home of its own, and links it to the hub.
func startEdge(hub *custodian, id *identity.Identity, url string, open func(relay.Config) (*relay.Relay, error)) *custodian {
	c, dir := &custodian{t: hub.t}, tb.MakeHome(hub.t, id)
	c.Bed = hub.Start(id, tb.Memory(), "", c.opener(func(cfg relay.Config) (*relay.Relay, error) {
		cfg.Home, cfg.Identity, cfg.NATS.URL, cfg.Peers, cfg.Dial = dir, nil, url, []string{"relay.test:7460"}, hub.Config(nil, "").Dial
		return open(cfg)
	}))
	return c
}

func TestARelayWithoutTheIssuerHoldsDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := startCustodian(t, "", relay.NewWithoutStore)
		edge := startEdge(hub, hub.Issue("edge", tb.Role(identity.RoleRelay), tb.Publish("*"), tb.Subscribe("*")), "", relay.NewWithoutStore)
		time.Sleep(3 * time.Second)
		token, _ := invite(hub.Bed, "buoy", 5)
		l, password, r := edge.table.Enrol(t.Context(), deviceAddr, token.Encode(), "")
		if r != nil {
			t.Fatal(r)
		}

		reader := hub.Dial(hub.Issue("reader", tb.Subscribe("quake"), tb.Wide))
		var subs []*client.Subscription
		for _, text := range []string{"$custodian = 'edge'", "$custodian = '" + edge.Identity.Credential.Signer().ID + "'", "$custodian IS NULL"} {
			sub, err := reader.Subscribe(t.Context(), "quake", text)
			tb.Check(t, err)
			subs = append(subs, sub)
		}
		publishers := []*client.Client{edge.Dial(&identity.Identity{Key: l.Key, Credential: l.Credential, Roots: edge.Identity.Roots}), edge.Dial(hub.Issue("native", tb.Publish("quake")))}
		for _, p := range publishers {
			tb.Check(t, p.Advertise(t.Context(), "quake", ""))
		}
		time.Sleep(3 * time.Second)
		for n, e := range tb.Count(0, 4) {
			tb.Check(t, publishers[n%2].Publish(t.Context(), "quake", e))
		}
		for i, first := range []int{0, 0, 1} {
			tb.ExpectCount(t, subs[i], first, first+1)
			tb.ExpectCount(t, subs[i], first+2, first+3)
		}

		tb.Call(hub.Bed, admin.Grant, admin.Amendment{Target: "buoy-1", Terms: admin.Terms{TTL: 30}, Named: []string{"ttl"}})
		time.Sleep(3 * time.Second)
		l = edge.login("buoy-1", password)
		publishers[0].Close()
		for end := time.Now().Add(time.Minute); time.Now().Before(end); {
			var next time.Time
			if l, next, r = edge.table.Review(time.Now(), l); r != nil || l.Credential.ValidAt(time.Now()) != nil || time.Until(l.Credential.Expires()) > 31*time.Second {
				t.Fatalf("a connection was not renewed in time, or not on the new terms: %v", r)
			}
			time.Sleep(time.Until(next))
		}
		time.Sleep(time.Minute)
		edge.login("buoy-1", password)
	})
}

func TestEveryProcessHasTheSameDevices(t *testing.T) {
	tb.Long(t)
	hub, url := startCustodian(t, "", relay.NewWithoutStore), natstest.Start(t, "jetstream {}").ClientURL()
	id := hub.Issue("edge", tb.Role(identity.RoleRelay), tb.Subscribe("*"))
	one, other := startEdge(hub, id, url, relay.New), startEdge(hub, id, url, relay.New)
	token, _ := invite(hub.Bed, "buoy", 1)
	l, password, r := one.table.Enrol(t.Context(), deviceAddr, token.Encode(), "")
	for end := time.Now().Add(tb.Timeout); r != nil && r.Temporary && time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		l, password, r = one.table.Enrol(t.Context(), deviceAddr, token.Encode(), "")
	}
	if r != nil {
		t.Fatal(r)
	}
	_, operator := tb.OpenHome(t, hub.Home)
	one.login("buoy", password)
	password, hash := admin.NewPassword()
	_, err := tb.CallAs(other.Bed, operator, admin.DeviceReset, admin.DevicePassword{Name: "buoy", Hash: hash})
	tb.Check(t, err)
	if !other.login("buoy", password).Key.Equal(l.Key) || !bytes.Equal(one.table.Secret("test"), other.table.Secret("test")) {
		t.Fatal("the processes derive different keys")
	}
	for end := time.Now().Add(tb.Timeout); r == nil && time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		_, _, r = one.table.Review(time.Now(), l)
	}
	one.wantRefused(r, wire.Untrusted, "reset")
}
