// Package devices keeps the identities whose keys this relay holds, and checks their passwords.
//
// A key is derived from a secret of the home and a salt in the device's record, so the store
// holds no secret but the hashes of passwords.
//
// # Records and keys
//
// A device is the record device.HASH, where HASH is the first 16 bytes of its name's SHA-256, in hex. Its members
// are:
//
//   - name, id, holder: its name in its own organisation, its id, and the hash that Credential.Holder gives.
//   - salt: 16 random bytes.
//   - password_hash: the SHA-256 of its password.
//   - credential: its chain when the record was written. The issuer's relay renews that only in memory. Any other
//     relay stores each renewal.
//
// The seed of its Ed25519 key is 32 bytes of HKDF-SHA-256 of the device secret, with that salt and the info "weir/1
// device key". The device secret is 32 bytes of HKDF-SHA-256 of the seed of the relay's key, with no salt and the
// info "weir/1 devices". So every copy of a home has the same secret. Before the relay's key is first replaced, the
// secret is saved in the home as the seed of the key in devices/key.age, and is read from there afterwards. A backup
// has that file.
package devices
