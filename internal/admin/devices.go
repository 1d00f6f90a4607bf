package admin

import (
	"crypto/rand"
	"crypto/sha256"

	"github.com/weir-relay/weir/identity"
)

// The calls about devices, whose keys the relay holds.
const (
	// DeviceAdd answers with an item for each device, in their order. A repeated request gets the same ones.
	DeviceAdd Method[NewDevices, AddedDevice] = "device.add"
	// DeviceReset replaces a password, and ends the connections that were made with the old one.
	DeviceReset Method[DevicePassword, AddedDevice] = "device.reset"
	Devices     Method[None, Holder]                = "devices"
)

// MaxNewDevices is the most devices in one call, during which no other change is made.
const MaxNewDevices = 64

// NewDevices are devices to add on the same terms, whose name is ignored.
type NewDevices struct {
	Terms Terms `json:"terms"`
	// Token, if set, is that of an invite, whose terms count in place of Terms.
	Token   string           `json:"token,omitempty"`
	Devices []DevicePassword `json:"devices"`
}

// A DevicePassword has only the hash, so that the relay's store and logs can admit nobody.
type DevicePassword struct {
	Name string `json:"name"`
	Hash []byte `json:"password_hash"`
}

// NewPassword returns 130 random bits as 26 capitals and digits, and their [PasswordHash].
func NewPassword() (password string, hash []byte) {
	password = rand.Text()
	sum := PasswordHash([]byte(password))
	return password, sum[:]
}

// PasswordHash needs no salt and no cost, since a password is random and too long to guess.
func PasswordHash(password []byte) [sha256.Size]byte { return sha256.Sum256(password) }

// An AddedDevice has an id, or else says why the device was not added.
type AddedDevice struct {
	Name    string      `json:"name"`
	ID      identity.ID `json:"id,omitzero"`
	Refused string      `json:"refused,omitempty"`
}
