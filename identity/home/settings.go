package home

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// format is the version of the whole home's layout, not only of its settings.
const format = 1

// Settings are a home's settings.toml. An empty string is a key left unset.
type Settings struct {
	Format int    `toml:"format"` // as read; a new home always gets the current one
	Relay  string `toml:"relay"`  // the relay to dial
	Serve  Serve  `toml:"serve"`
}

// Serve holds defaults for the flags of `weir relay` that have the same names.
type Serve struct {
	Listen string   `toml:"listen"`
	HTTP   string   `toml:"http"`
	DNS    string   `toml:"dns"`
	Public string   `toml:"public"`
	Policy string   `toml:"policy"`
	Peer   []string `toml:"peer"`
	Join   []string `toml:"join"`

	MQTT           string   `toml:"mqtt"`
	MQTTPlain      string   `toml:"mqtt_plain"`
	AllowPlaintext bool     `toml:"allow_plaintext"`
	Web            string   `toml:"web"`
	TLSCert        string   `toml:"tls_cert"`
	TLSKey         string   `toml:"tls_key"`
	ProxyFrom      []string `toml:"proxy_from"`

	Record     string `toml:"record"`
	RecordSize string `toml:"record_size"`

	NATS         string `toml:"nats"`
	NATSCreds    string `toml:"nats_creds"`
	NATSNKey     string `toml:"nats_nkey"`
	NATSCA       string `toml:"nats_ca"`
	NATSCert     string `toml:"nats_cert"`
	NATSKey      string `toml:"nats_key"`
	NATSReplicas int    `toml:"nats_replicas"`
}

// addressChecks keeps nothing. Decoding into it checks the addresses while
// their lines are still known.
type addressChecks struct {
	Relay addresses
	Serve struct {
		Listen, Public address
		HTTP, DNS      addressOrOff
		Peer, Join     []address
		MQTT, Web      addressOrOff
		MQTTPlain      addressOrOff `toml:"mqtt_plain"`
	}
}

type (
	address      struct{}
	addressOrOff struct{ address }
	addresses    struct{ address }
)

func (a *addresses) UnmarshalText(text []byte) (err error) {
	for _, one := range SplitAddresses(string(text)) {
		err = cmp.Or(err, a.address.UnmarshalText([]byte(one)))
	}
	return err
}

func (*address) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	return CheckAddress(string(text))
}

func (a *addressOrOff) UnmarshalText(text []byte) error {
	if string(text) == "off" {
		return nil
	}
	return a.address.UnmarshalText(text)
}

// CheckAddress accepts HOST:PORT.
func CheckAddress(addr string) error {
	_, port, splitErr := net.SplitHostPort(addr)
	_, portErr := strconv.ParseUint(port, 10, 16)
	if splitErr != nil || portErr != nil || strings.ContainsFunc(addr, func(r rune) bool { return r <= ' ' || r == '/' }) {
		return fmt.Errorf("%q is not an address; use HOST:PORT, as in %s", addr, DefaultAddress)
	}
	return nil
}

// SplitAddresses returns the one or more addresses in a list with commas.
func SplitAddresses(list string) []string {
	addresses := strings.Split(list, ",")
	for i := range addresses {
		addresses[i] = strings.TrimSpace(addresses[i])
	}
	return addresses
}

func parseSettings(text string) (Settings, error) {
	if len(text) > maxSettings {
		return Settings{}, fmt.Errorf("it is larger than the limit of %d KiB", maxSettings>>10)
	}
	// The format comes first, since a newer one may have keys that we do not know.
	var version struct {
		Format int `toml:"format"`
	}
	if err := toml.Unmarshal([]byte(text), &version); err != nil {
		return Settings{}, withLine(err)
	}
	if version.Format > format {
		return Settings{}, fmt.Errorf("the home has format %d, and this weir reads only format %d; upgrade weir", version.Format, format)
	} else if version.Format != format {
		return Settings{}, fmt.Errorf("the format is missing or wrong; start the file with `format = %d`", format)
	}

	var s Settings
	if err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&s); err != nil {
		return Settings{}, withLine(err)
	}
	if err := toml.Unmarshal([]byte(text), new(addressChecks)); err != nil {
		return Settings{}, withLine(err)
	}
	return s, nil
}

func withLine(err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("line %d: unknown key %q; the keys are format and relay, and under [serve] listen, http, dns, public, policy, peer, join, record, record_size, nats, "+
			"nats_creds, nats_nkey, nats_ca, nats_cert, nats_key, nats_replicas, mqtt, mqtt_plain, allow_plaintext, web, tls_cert, tls_key and proxy_from",
			line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return fmt.Errorf("line %d: %s", line, strings.TrimPrefix(bad.Error(), "toml: "))
	}
	return err
}

// encode writes every key, those that are unset as examples in comments.
func (s Settings) encode() ([]byte, error) {
	text := fmt.Appendf(nil, "# The version of this folder's layout. Do not change it.\nformat = %d\n", format)
	for _, e := range []struct{ before, key, value, example string }{
		{"# The relay to dial, unless --relay or WEIR_RELAY names another.", "relay", s.Relay, "relay.example.org:7460"},
		{"# Defaults for the flags of `weir relay`.\n[serve]\n\n# Where clients and other relays connect.", "listen", s.Serve.Listen, DefaultAddress},
		{`# Where HTTP is served, or "off".`, "http", s.Serve.HTTP, "127.0.0.1:7461"},
		{`# Where DNS is served, or "off".`, "dns", s.Serve.DNS, "127.0.0.1:7453"},
		{"# The address that others dial, if it is not the one above.", "public", s.Serve.Public, "relay.example.org:7460"},
		{"# A preset's name, or a policy file.", "policy", s.Serve.Policy, "default"},
		{"# Where devices and browsers connect: by MQTT over TLS, by MQTT without it, and by HTTPS.", "mqtt", s.Serve.MQTT, ":8883"},
		{"", "mqtt_plain", s.Serve.MQTTPlain, "127.0.0.1:1883"},
		{"", "web", s.Serve.Web, ":8443"},
		{"# A certificate for those ports, in place of the relay's own.", "tls_cert", s.Serve.TLSCert, "fullchain.pem"},
		{"", "tls_key", s.Serve.TLSKey, "privkey.pem"},
		{"# A folder in which to keep the latest traffic, for `weir policy replay`.", "record", s.Serve.Record, "recording"},
		{"# The most to keep there.", "record_size", s.Serve.RecordSize, "1GiB"},
		{"# A NATS cluster to keep the store on, with its credentials and TLS files.", "nats", s.Serve.NATS, "tls://nats.example.org:4222"},
		{"", "nats_creds", s.Serve.NATSCreds, "weir.creds"},
		{"", "nats_nkey", s.Serve.NATSNKey, "weir.nk"},
		{"", "nats_ca", s.Serve.NATSCA, "nats-ca.pem"},
		{"", "nats_cert", s.Serve.NATSCert, "nats-client.pem"},
		{"", "nats_key", s.Serve.NATSKey, "nats-client-key.pem"},
	} {
		prefix := ""
		if e.value == "" {
			prefix, e.value = "# ", e.example
		}
		line, err := toml.Marshal(map[string]string{e.key: e.value})
		if err != nil {
			return nil, err
		}
		if e.before != "" {
			text = fmt.Appendf(text, "\n%s\n", e.before)
		}
		text = fmt.Appendf(text, "%s%s", prefix, line)
	}
	if s.Serve.NATSReplicas != 0 { // the default depends on the cluster, so there is no example
		text = fmt.Appendf(text, "nats_replicas = %d\n", s.Serve.NATSReplicas)
	}
	if s.Serve.AllowPlaintext {
		text = append(text, "allow_plaintext = true\n"...)
	}
	for _, e := range []struct {
		before, key string
		value       []string
		example     string
	}{
		{"# The relays to link to.", "peer", s.Serve.Peer, "relay.partner.example:7460"},
		{"# Relays through which to find a mesh. This relay then chooses its own links.", "join", s.Serve.Join, "relay.example.org:7460"},
		{"# The load balancers, which must send the PROXY protocol.", "proxy_from", s.Serve.ProxyFrom, "10.0.0.0/24"},
	} {
		prefix := ""
		if len(e.value) == 0 {
			prefix, e.value = "# ", []string{e.example}
		}
		line, err := toml.Marshal(map[string][]string{e.key: e.value})
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "\n%s\n%s%s", e.before, prefix, line)
	}
	if _, err := parseSettings(string(text)); err != nil {
		return nil, fmt.Errorf("the new home's settings: %w", err)
	}
	return text, nil
}
