import {call, one, session} from './api.js';
import {percent} from './charts.js';
import {h} from './dom.js';
import {clip, count, plural, shortID, sum} from './format.js';
import {layout} from './layout.js';
import {badge, card, empty, heading, none, notice, party, table, when} from './widgets.js';

// maxDrawn keeps the picture legible. The nearest relays come first.
const maxDrawn = 60;

export const title = 'Mesh';

export async function load() {
  const [status, peers, relays] = await Promise.all([one('status'), call('peers'), call('graph')]);
  return {status, peers, ...graphOf(status.relay, peers, relays)};
}

const stateOf = p => p.state === 'up' && p.alarms ? 'suspect' : p.state;

const nodeOf = relay => ({name: relay.name ?? shortID(relay.id), reachable: relay.reachable});

function stateBetween(a, b) {
  const there = a.links.find(l => l.peer === b.id), back = b.links.find(l => l.peer === a.id);
  if (!there || !back) return 'down';
  if (!a.reachable || !b.reachable) return 'unknown';
  return there.alarms || back.alarms ? 'suspect' : 'up';
}

// graphOf takes our own links from peers, which knows of those that are down too, and the rest from link state.
function graphOf(self, peers, relays) {
  const known = new Map(relays.map(r => [r.id, r]));
  const nodes = new Map([[self, {name: session().relay, self: true, reachable: true}]]), links = [];
  for (const p of peers) {
    nodes.set(p.peer, {name: p.name ?? p.address, reachable: p.state === 'up' || known.get(p.peer)?.reachable});
    links.push({ends: [self, p.peer], state: stateOf(p)});
  }
  // Either end may name a link. One that has died still names those that it had.
  const named = new Map(relays.map(r => [r.id, new Set()]));
  for (const r of relays) {
    for (const {peer} of r.links.filter(l => known.has(l.peer))) {
      named.get(r.id).add(peer);
      named.get(peer).add(r.id);
    }
  }
  const done = new Set();
  const walk = () => {
    for (const id of nodes.keys()) {
      if (done.has(id)) continue;
      done.add(id);
      for (const other of named.get(id) ?? []) {
        if (done.has(other) || id === self && peers.some(p => p.peer === other)) continue;
        if (!nodes.has(other)) nodes.set(other, nodeOf(known.get(other)));
        links.push({ends: [id, other], state: stateBetween(known.get(id), known.get(other))});
      }
    }
  };
  walk();
  for (const r of relays) if (!nodes.has(r.id)) nodes.set(r.id, nodeOf(r));
  walk(); // those that nothing joins to this relay
  return {nodes, links};
}

export function draw({status, peers, nodes, links}) {
  const follower = status.processes?.find((p, i) => p.links && i > 0);
  const reachable = [...nodes.values()].filter(n => n.reachable).length - 1;
  const up = links.filter(l => l.state === 'up' || l.state === 'suspect').length;
  return [
    heading(title, links.length > 0 && `${count(up)} of ${plural(links.length, 'link')} up, and ${count(reachable)} of ${plural(nodes.size - 1, 'other relay')} in reach`),
    follower && notice('info', `The process at ${follower.address} keeps this cluster’s links. Only its console shows relays beyond the neighbours.`),
    card('Relays', {about: nodes.size > maxDrawn && `The nearest ${maxDrawn} of ${count(nodes.size)}`, tools: links.length > 0 && legend()},
      nodes.size > 1 ? graph(nodes, links) : empty('This relay stands alone', 'Link it to another with ', h('code', 'weir relay --peer HOST:PORT'), '.')),
    peers.length > 0 && card('Links of this relay', {about: 'Traffic is in events, since the link came up.'}, table([
      ['Neighbour', p => [p.name ? party(p.name, p.peer) : h('span', p.address), p.name && h('small.muted', p.address)], 'lead'],
      ['State', p => badge(stateOf(p)), 'tight'],
      ['Since', p => when(p.since), 'tight'],
      ['Sent', p => count(p.sent), 'num'],
      ['Received', p => count(p.received), 'num'],
      ['Dropped', p => count(p.dropped), 'num'],
      ['Notes', notes, 'prose'],
    ], peers, p => p.peer)),
    status.processes && card('Processes of this cluster', {about: 'They share one identity and one store on NATS. Each has its own console and counts.'}, table([
      ['Address', p => h('code', p.address), 'lead'],
      ['Part', p => [p.links ? 'Keeps the links, and serves clients' : 'Serves clients', p === status.processes[0] && ' (this console)']],
    ], status.processes)),
  ];
}

function notes(p) {
  const refusals = (who, tallies) => tallies && `${who} refused ${count(sum(tallies, t => t.count))} (${tallies.map(t => t.reason).join(', ')})`;
  const all = [
    p.why, p.alarms > 0 && `${plural(p.alarms, 'audit alarm')}: events went missing on it`, p.cut_off && `Cut off: ${p.cut_off.join(', ')}`,
    refusals('We', p.we_refused), refusals('It', p.they_refused), p.relays > 0 && `The way to ${plural(p.relays, 'relay')}`,
  ].filter(Boolean);
  return all.length ? all.map(text => h('div.sentence', text)) : none();
}

const legend = () => h('div.legend', [['up', 'Up'], ['suspect', 'Suspect or linking'], ['down', 'Down or refused']].map(([state, text]) =>
  h('span', h('svg.key.long', h('line.link', {class: state, x1: 2, x2: 26, y1: 8, y2: 8})), text)));

function graph(nodes, links) {
  const ids = [...nodes.keys()].slice(0, maxDrawn), numbers = new Map(ids.map((id, i) => [id, i]));
  const edges = links.map(l => ({...l, ends: l.ends.map(id => numbers.get(id))})).filter(l => !l.ends.includes(undefined));
  const places = layout(ids.length, edges.map(l => l.ends));
  const between = (l, k) => percent(sum(l.ends, i => places[i][k]) / 2);
  const label = `${plural(nodes.size, 'relay')} and ${plural(links.length, 'link')}, of which ${links.filter(l => l.state !== 'up').length} are not healthy`;
  return h('div.graph', {class: ids.length > 12 ? 'large' : null}, h('svg', {role: 'img', 'aria-label': label},
    edges.map(({ends: [a, b], state}) =>
      h('line.link', {class: state, x1: percent(places[a][0]), y1: percent(places[a][1]), x2: percent(places[b][0]), y2: percent(places[b][1])})),
    edges.map(l => l.state !== 'up' && h('text.state', {class: l.state, x: between(l, 0), y: between(l, 1)}, l.state)),
    ids.map((id, i) => {
      const {name, self, reachable} = nodes.get(id);
      return h('svg.relay', {key: id, class: self ? 'self' : reachable ? null : 'lost', x: percent(places[i][0]), y: percent(places[i][1])},
        h('title', `${name} (${id})`), h('circle', {r: 13}), h('circle.core', {r: 5}), h('text', {y: 31}, clip(name, 18)),
        (self || !reachable) && h('text.note', {y: 46}, self ? 'this relay' : 'out of reach'));
    })));
}
