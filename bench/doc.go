// Command bench measures weir against its peers. docs/reference/performance.md has the figures, and the method
// that all cases share. This is the method of the others.
//
// # Delivery
//
// In chain, the publishers are at the first of three relays and the subscriber is at the last, with links at the default
// privacy. Time is counted from when the subscription has crossed the links, and compared with a single relay's.
//
// In selective, 1,000 subscribers each want 1% of a stream. They come before it, so the run includes judging them
// as black holes. selective and refusal have three runs.
//
// In tenants, a quiet tenant sends 1,000 events a second for four seconds. The figure is the 99th percentile of their delay
// beside each disturbance, and the peer is the same tenant alone. parallel is for a mutex profile.
//
// cli repeats a trace 20 times from `weir pub` to `weir sub`, and compares the output with the input.
// Without --trace it uses made-up flights.
//
// # Storage
//
// catch-up is a single run from a relay that has just started, with the files in the page cache and the events in
// large packets. Lone events would each cost two signature checks.
//
// group stores 100,000 events before each run. Each of four workers has its own connection, and waits for the confirmation
// of every ack before it takes another job in its place. weir's workers share one identity, and verify each job.
// JetStream's client also fetches as many jobs again ahead, which weir's does not.
//
// In current, a value has about 128 bytes, and its key is one string. The peer is the fastest of three ways to read
// a JetStream bucket: WatchAll, an ordered consumer, and direct gets of 16,384 messages. Each side is written three
// times, and read three times after each. current-key asks 200 times on one connection for ten keys that lie far
// apart. Its memory is the rise while the values are written, and includes the store's caches.
//
// # MQTT
//
// Both servers have the same certificate and the same small MQTT 3.1.1 client, which writes together what has queued.
// A message is 128 bytes of JSON, and counts once every subscriber has had those very bytes. mqtt keeps 16,384 in
// flight, mqtt-fanout and mqtt-qos1 keep 1,024, and mqtt-devices keeps one for each publisher. Each of weir's connections
// is a device of its own. Mosquitto has set_tcp_nodelay and no limit on queued or unacknowledged messages. It
// checks no password or grant, and writes to disk only when it stops.
//
// mqtt-idle is the rise in resident memory from an empty server to one whose devices are all connected, each with one
// QoS 1 subscription. It includes the devices' records. In mqtt-idle-stored each also has a persistent session, and
// mqtt-idle-return runs from that server's next start until every device has its session back. All dial at once,
// and again about a second after a failure.
package main
