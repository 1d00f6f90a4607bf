// All that the relay holds for or against one target, as `weir why` has it.

import {one} from './api.js';
import {h} from './dom.js';
import {count, plural, shortIDs} from './format.js';
import {budget, credential, grants, lastSeen} from './identities.js';
import {identityTools} from './manage.js';
import {order} from './orders.js';
import {portrait} from './portrait.js';
import {href} from './route.js';
import {caseTable} from './spam.js';
import {asDomain, auditTable, badge, button, card, empty, facts, heading, none, notice, origin, party, quoting, refusalTable, table, until, when} from './widgets.js';

export const title = 'Standing';
export const every = 5000;
export const under = 'identities';

export async function load({target}) {
  const dossier = await one('why', {target});
  const [page, picture, cases] = await Promise.all([
    dossier.kind === 'identity' && one('ids.find', {text: dossier.target}),
    dossier.verdict && one('portrait', {target: dossier.verdict.id}),
    dossier.spam && one('spam.find', {publisher: dossier.target}),
  ]);
  return {dossier, picture, cases, account: page?.rows?.find(a => a.id === dossier.target)};
}

export function draw({dossier: d, picture, cases, account: a}, params) {
  const act = (label, method, style) =>
    button(label, () => order(method, d.kind === 'domain' ? asDomain(d.target) : d.target), {class: style});
  const allowed = d.findings.some(f => f.source === 'list' && f.effect === 'allowed');
  return [
    heading([h('bdi', d.name ?? d.target), ' ', badge(d.standing)], d.name ? h('code', d.target) : d.kind,
      allowed ? act('Stop allowing…', 'allow.remove') : act('Allow…', 'allow'), act('Unban…', 'unban'), act('Ban…', 'ban', 'primary')),
    d.similar && notice('warn', 'No identity has this name. Did you mean ', h('a', {href: href('why', {target: d.similar})}, h('bdi', d.similar)), '?'),
    d.revocation && revocation(d.revocation),
    d.admin && notice('info', 'This is an admin. No listing or verdict binds it.'),
    d.mode !== 'enforce' && notice('info', `The policy’s blacklist.mode is ${d.mode}, so listings refuse nobody.`),
    d.advice && !cases && notice('plain', 'Its events were last suspect ', quoting(d.advice.replace(', ', ': ')), '.'),
    d.released && notice('info', `An admin has released it, so nothing of it is held on ${d.released.join(', ')}.`),
    a && card('Credential and budget', {tools: identityTools(a)}, facts(
      ['Burst spent', budget(a)], ['Connections', count(a.connections)], ['Credential', credential(a)], ['Issuer', h('bdi', a.issuer_name)],
      ['Origin', origin(a)], a.roles && ['Roles', a.roles.join(', ')], a.domain && ['Domain', a.domain], ['First seen', when(a.first_seen)],
      ['Last seen', lastSeen(a)], ['Publishes', grants(a.publish)], ['Subscribes', grants(a.subscribe)], a.wide && ['Wide', 'may take in whole feeds'])),
    cases?.total > 0 && card('Spam cases', {
      about: `${plural(cases.total, 'case')} to decide`,
      tools: cases.total > cases.rows.length && h('a', {href: href('spam', {text: d.target})}, 'All its cases'),
    }, caseTable(cases.rows, {who: false})),
    d.verdict && verdict(d, picture, params),
    d.other_verdicts && card('Other verdicts', {}, table([
      ['Step', v => step(d, v), 'tight'],
      ['Rule', v => h('code.reason', v.rule)],
      ['Type', v => h('code', v.type)],
      ['Because', v => quoting(v.why), 'prose'],
      ['Until', v => when(v.until), 'num'],
    ], d.other_verdicts)),
    card('Listings', {}, d.findings.length ? table([
      ['Effect', f => badge(f.effect), 'tight'],
      ['Source', f => [`${f.source} `, h('code', f.list), f.from && [' from ', h('bdi', f.from_name ?? f.from), f.proven && ', with evidence']]],
      ['Entry', f => f.entry === d.target ? `this ${d.kind}` : f.entry ?? none()],
      ['Reason', f => f.reason || none(), 'prose'],
      ['In public', f => f.public_reason || none(), 'prose'],
      ['Ends', f => until(f.until), 'num'],
    ], d.findings) : empty('No list or zone covers it')),
    card('Recent refusals', {}, d.refusals.length ? refusalTable(d.refusals, {who: d.kind !== 'identity'}) : empty('It has not been refused lately')),
    d.changes && card('Changes', {}, auditTable(d.changes.toReversed())),
  ];
}

const revocation = r => card('Revocation', {about: 'It cannot be undone. Invite the party again instead.'}, facts(
  ['When', [new Date(r.time).toLocaleString('en-GB', {dateStyle: 'medium', timeStyle: 'short'}), ' (', when(r.time), ')']],
  r.by && [r.heard ? 'Heard from the mesh, signed by' : 'By', party(r.by_name, r.by)],
  r.with && ['With all that is under', h('code', {title: r.with}, shortIDs(r.with))],
  ['Reason', r.reason ? h('bdi', r.reason) : h('span.muted', r.heard ? 'Kept at the relay where it was revoked' : 'None is on record')]));

// spared says why a verdict has no effect, if it has none.
function spared(d, v) {
  if (v.observed) return 'the policy only observes';
  if (d.admin) return 'it is an admin';
  return d.standing === 'allowed' ? 'it is allowed' : null;
}

const step = (d, v) => spared(d, v) ? `would be ${v.step}` : v.step;

function verdict(d, picture, params) {
  const v = d.verdict, why = spared(d, v), over = Date.parse(v.until) <= Date.now();
  return card('Verdict', {},
    h('p.because', 'Flagged because ', quoting(v.why), '.', why && ` That has no effect, since ${why}.`),
    facts(['Rule', h('code.reason', v.rule)], ['Type', h('code', v.type)], ['Step', step(d, v)],
      ['Flagged', when(v.time)], [over ? 'Ended' : why ? 'Would end' : 'Ends', when(v.until)], ['Forgotten', when(v.forgotten)]),
    picture ? portrait(picture, v.why, params) : empty('No picture of its events',
      'Floodwatch has no model of this type, or has not seen this publisher since the relay started.'));
}
