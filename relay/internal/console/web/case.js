// One case of the review queue, with its first held events.

import {call, one} from './api.js';
import {h} from './dom.js';
import {clip, count, plural} from './format.js';
import {portrait} from './portrait.js';
import {href} from './route.js';
import {caseTable, decisions, held} from './spam.js';
import {card, empty, facts, heading, origin, party, quoting, table, when} from './widgets.js';

const mostEvents = 20, mostLetters = 4000;

export const title = 'Case';
export const every = 5000;
export const under = 'spam';

export async function load({target, type}) {
  const {rows, total} = await one('spam.find', {publisher: target, type});
  const found = rows.find(c => c.publisher === target && c.type === type);
  if (!found) return {};
  const [events, picture] = await Promise.all([call('spam.show', {target, type, most: mostEvents}), one('portrait', {target, type})]);
  return {found, others: rows.filter(c => c !== found), total, events, picture};
}

export function draw({found: c, others, total, events, picture}, params) {
  if (!c) return h('div.card', empty('This case is closed', 'It has been decided, or has expired. See ', h('a', {href: href('spam')}, 'the open cases'),
    params.target && [', or ', h('a', {href: href('why', {target: params.target})}, 'the publisher’s standing')], '.'));
  return [
    heading([h('bdi', c.name || 'unnamed'), ' on ', c.type], h('code', c.publisher), decisions(c)),
    card('Why it is suspect', {},
      h('p.because.sentence', quoting(c.why), '.'),
      facts(['Publisher', party(c.name, c.publisher)], ['Origin', origin(c)], ['Held', held(c)], ['Marked', count(c.marked)],
        ['Reported by', plural(c.reports, 'sponsor')], ['Opened', when(c.since)], c.expires && ['First expiry', when(c.expires)]),
      c.sample && h('div.sample', h('small.muted', 'A recent suspect event'), excerpt(JSON.stringify(c.sample)))),
    others.length > 0 && card('Decided with it', {about: `A decision also covers ${plural(total - 1, 'case')} on a type below this one, or of another of its keys.`},
      caseTable(others, {who: false})),
    picture && card('Against honest events', {}, portrait(picture, c.why, params)),
    card('Held events', {about: events.length === mostEvents && [`The first ${mostEvents}. `, h('code', 'weir spam show'), ' prints them all.']},
      events.length ? eventTable(events, others.length > 0) : empty('None is held', 'Events that are only marked have been delivered.')),
  ];
}

const eventTable = (events, mixed) => table([
  ['Event', e => [excerpt(JSON.stringify(e.event)), e.payload && payload(e.payload)], 'wide'],
  mixed && ['Type', e => h('code', e.type), 'type'],
  ['Suspect', e => h('code.reason', e.suspect), 'tight'],
  ['Signed', e => when(e.time), 'num'],
].filter(Boolean), events);

function excerpt(text) {
  const shown = clip(text, mostLetters);
  return [h('pre', quoting(shown)), shown !== text && h('small.muted', 'Cut short. ', h('code', 'weir spam show'), ' prints the whole.')];
}

function payload(base64) {
  const bytes = Uint8Array.from(atob(base64), c => c.charCodeAt(0));
  return [h('small.muted', `With a payload of ${plural(bytes.length, 'byte')}`), excerpt(new TextDecoder().decode(bytes))];
}
