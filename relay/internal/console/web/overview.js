import {call, one} from './api.js';
import {sparkline, timeChart} from './charts.js';
import {h} from './dom.js';
import {clock, compact, count, plural, relative, sum} from './format.js';
import {amend, href, redraw} from './route.js';
import {card, choice, empty, heading, notice, reasonCode, refusalTable, table} from './widgets.js';

const spans = [['', '5 min', 300, 60], ['hour', '1 hour', 3600, 600], ['day', '24 hours', 86400, 4 * 3600]];
const spanOf = params => spans.find(([name]) => name === params.span) ?? spans[0];

const meanings = new Map(Object.entries({
  'untrusted': 'No trusted root vouches for it', 'expired': 'Its credential has ended', 'revoked': 'Its credential is revoked',
  'listed': 'Banned, or on a blocklist', 'not-granted': 'Outside what it was granted', 'black-hole': 'Asks for too much of a feed',
  'schema': 'Does not fit the type', 'too-large': 'Past a limit of size', 'bad-signature': 'Forged or damaged',
  'stale': 'Signed too long ago', 'replay': 'Sent before', 'malformed': 'Breaks the protocol', 'invalid': 'A request that cannot be met',
  'rate': 'Over its budget', 'greylisted': 'A newcomer, told to wait', 'sweep': 'Suspected or confirmed spam',
  'slow-consumer': 'Reads too slowly', 'unavailable': 'The relay had no room', 'handshake': 'The handshake failed',
}));

// A young relay's charts begin when it did, but are not stretched past this.
const fewestSlots = 40;

let cursor = null;

export const title = 'Overview';

export async function load(params, asked) {
  const [status, history, refusals] = await Promise.all([asked, one('traffic', {span: spanOf(params)[2]}), call('refusals', {last: 8})]);
  return {status, slots: slotsOf(history, status.started), refusals};
}

// slotsOf fills in the quiet steps. The relay files events when their second is over, so the
// last slot has only its whole seconds, and a short step waits until it is complete.
function slotsOf(history, started) {
  const step = history.step * 1000, filed = Math.floor((Date.parse(history.now) - 100) / 1000) * 1000;
  const end = (history.step < 10 ? Math.floor : Math.ceil)(filed / step) * step;
  const points = new Map(history.points.map(p => [Date.parse(p.start), p]));
  const length = Math.min(history.span / history.step, Math.max(fewestSlots, Math.ceil((end - Date.parse(started)) / step)));
  return Array.from({length}, (_, i) => {
    const start = end - (length - i) * step;
    const {accepted = 0, refused = {}, observed = {}} = points.get(start) ?? {};
    return {start, seconds: Math.min(step, filed - start) / 1000, accepted, refused, observed, allRefused: sum(Object.values(refused))};
  });
}

export function draw({status, slots, refusals}, params) {
  const [name, label, , tick] = spanOf(params), words = label.replace(/^1 /, '');
  const flagged = sum(status.ladder, r => r.identities);
  const chart = (title, kind, of) => trafficCard(title, kind, slots, of, words, tick * 1000);
  return [
    heading(title, `Started ${relative(status.started)}${status.processes ? `. These counts are of the process at ${status.processes[0].address}` : ''}`,
      choice('Period', spans, name, span => amend({span}))),
    status.warnings.map(text => notice('warn', text)),
    h('div.tiles',
      tile('Spam cases to decide', status.spam.cases, waiting(status.spam), href('spam'), status.spam.cases > 0 && 'warn'),
      tile('Connections', status.connections, plural(status.subscriptions, 'subscription'), href('identities', {in: 'connected'})),
      tile('Identities', status.identities, plural(status.revocations, 'revocation'), href('identities')),
      tile('Under a verdict', flagged, status.ladder.map(r => `${count(r.identities)} ${r.observed ? 'would be ' : ''}${r.step}`).join(', ') || 'Nobody is penalised',
        href('identities', {in: 'flagged'})),
      tile('Listings', status.listings, `${count(status.allowed)} allowed`, href('listings'))),
    h('div.pair', chart('Accepted', 'accepted', s => s.accepted), chart('Refused', 'refused', s => s.allRefused)),
    card('Refused by reason', {about: 'In events. A refused connection, subscription or advertisement counts as one.'}, reasons(slots, words)),
    card('Latest refusals', {tools: h('a', {href: href('activity')}, 'All activity')},
      refusals.length ? refusalTable(refusals) : empty('Nobody has been refused', 'Refusals show here, each with its party and its cause.')),
  ];
}

const tile = (label, n, detail, link, tone) => h('a.tile', {href: link, class: tone}, h('span', label), h('strong', count(n)), h('small', detail));

const waiting = ({cases, held, marked}) => cases ? `${compact(held)} held, ${compact(marked)} marked` : 'Nothing waits';

function trafficCard(label, kind, slots, of, words, tick) {
  const rates = slots.map(s => of(s) / s.seconds), at = Math.min(cursor ?? Infinity, slots.length - 1);
  const point = i => { cursor = i; redraw(); };
  return card(label, {
    about: `${count(sum(slots, of))} in the last ${words}`,
    tools: h('p.reading', h('strong', compact(rates[at])), h('span.muted', cursor == null ? ' a second' : ` a second at ${clock(slots[at].start, true)}`)),
  }, timeChart({label: `${label} events`, kind, slots, rates, cursor: cursor == null ? null : at, point, tick}));
}

function reasons(slots, words) {
  const rows = ['refused', 'observed'].flatMap(kind => [...new Set(slots.flatMap(s => Object.keys(s[kind])))].map(reason => ({
    reason, observed: kind === 'observed', total: sum(slots, s => s[kind][reason] ?? 0), rates: slots.map(s => (s[kind][reason] ?? 0) / s.seconds),
  })));
  if (!rows.length) return empty(`Nothing was refused in the last ${words}`, 'Each reason gets its own chart here.');
  return table([
    ['Reason', r => h('a.quiet', {href: href('activity', {reason: r.reason})}, reasonCode(r)), 'tight'],
    ['Meaning', r => [meanings.get(r.reason), r.observed && ' (let through)'], 'meaning'],
    ['Over time, each on its own scale', r => sparkline(r.rates), 'wide'],
    ['Peak a second', r => compact(Math.max(...r.rates)), 'num'],
    ['Total', r => count(r.total), 'num'],
  ], rows.sort((a, b) => b.total - a.total || a.reason.localeCompare(b.reason)), r => `${r.reason} ${r.observed}`);
}
