// The dialog for ban, unban and allow, and for the decisions on a case.

import {call, one} from './api.js';
import {h, render} from './dom.js';
import {plural, relative, sum} from './format.js';
import {reload} from './route.js';
import {asDomain, button, notice} from './widgets.js';

const orders = {
  'ban': {verb: 'Ban', done: 'Banned', aim: 'listed', list: 'manual', lasts: 3600, about: 'Cuts its connections, refuses it, and lists it in the relay’s DNS zones. Only admins see the reason. The party, the zones and linked relays get the public one.'},
  'unban': {verb: 'Unban', done: 'Unbanned', aim: 'clean', about: 'Lifts a ban, and takes an identity off the ladder.'},
  'allow': {verb: 'Allow', done: 'Allowed', aim: 'allowed', list: 'allowed', lasts: 86400, about: 'Exempts it from every listing and from floodwatch. Its credential, grants and rate still hold.'},
  'allow.remove': {verb: 'Stop allowing', done: 'No longer allowing', aim: 'clean', about: 'Listings and floodwatch apply to it again.'},
};
const decisions = {
  'spam.release': {verb: 'Release events', done: 'Released', about: 'Delivers what is held, which cannot be taken back, and forgets the reports. Its later events of this type are not held.'},
  'spam.confirm': {verb: 'Confirm spam', done: 'Discarded', danger: true,
    about: 'Discards what is held, for good, and moves it one step up the ladder: throttled, quarantined, listed. Unban undoes the step, but brings back no event.'},
};
const lengths = [[600, '10 minutes'], [3600, '1 hour'], [86400, '1 day'], [7 * 86400, '7 days'], [30 * 86400, '30 days'], [0, 'Until it is undone']];

const dialog = document.getElementById('order'), toast = document.getElementById('toast');
let fading;

// ask shows a form. send carries it out, and returns what to tell, or a function that shows the next form.
export function ask({title, fields, verb, danger, send}) {
  let busy = false;
  const submit = async e => {
    e.preventDefault();
    if (busy) return;
    busy = true;
    try {
      const outcome = await send(new FormData(e.target));
      const current = dialog.open && e.target.isConnected; // the admin may have moved on
      if (current) dialog.close();
      if (typeof outcome !== 'function') tell(outcome);
      else if (current) outcome();
    } catch (failure) {
      const fault = failure.status ? failure.message : 'The relay did not answer, so the order may or may not have taken effect.';
      if (dialog.open && e.target.isConnected) draw(fault);
      else tell(fault);
    }
    busy = false;
    reload();
  };
  const draw = fault => render(dialog, h('form', {onsubmit: submit},
    h('h2', {id: 'order-title'}, title),
    fields,
    h('div.fault', {role: 'alert'}, fault && notice('bad', fault)),
    h('div.tools', button('Cancel', () => dialog.close()), h('button', {type: 'submit', class: danger ? 'danger' : 'primary'}, verb))));
  render(dialog);
  draw();
  dialog.showModal();
}

// askTarget asks what an order is about. The order itself is the next step, which says what the relay takes that for.
export function askTarget(method, done) {
  ask({
    title: orders[method].verb, verb: 'Continue',
    fields: h('label', 'Name, id, short id, address, prefix or domain',
      h('input', {name: 'target', required: true, maxlength: 300, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false'})),
    send: async form => {
      const about = await one('why', {target: form.get('target').trim()});
      return () => confirm(method, about, done);
    },
  });
}

// order first looks the target up, so that the form starts from the entry that it has now.
export async function order(method, target) {
  const place = location.hash;
  try {
    const about = await one('why', {target});
    if (location.hash === place) confirm(method, about);
  } catch (failure) {
    tell(`Nothing changed: ${failure.message}.`);
  }
}

const reaches = {
  prefix: 'It covers every address in it.',
  domain: 'It covers the parties whose credentials have this domain.',
};

const subject = about => [`the ${about.kind} `, h('bdi', about.name ?? about.target)];

function confirm(method, about, done) {
  const {verb, list, lasts} = orders[method], opened = Date.now();
  const old = about.findings.find(f => f.source === 'list' && f.list === list && f.entry === about.target);
  const options = old ? [['same', `As it is: ${ending(old)}`], ...lengths] : lengths;
  const reason = (label, name, value) => h('label', label, h('input', {name, value, maxlength: 200, autocomplete: 'off'}));
  // What is left of the old entry, less a margin. The relay then keeps its end.
  const left = () => old.until ? Math.max(1, (Date.parse(old.until) - Date.parse(about.time) - (Date.now() - opened)) / 1000 - 60) : 0;
  ask({
    title: [verb, ' ', subject(about)], verb, danger: method === 'ban',
    fields: [
      about.name && h('p', h('code.muted', about.target)),
      about.similar && notice('warn', 'No identity has this name, so it is taken for a domain. Did you mean ', h('bdi', about.similar), '?'),
      old && notice('info', `It is already ${orders[method].done.toLowerCase()} ${ending(old)}.`),
      h('p.muted', reaches[about.kind], ' ', orders[method].about),
      reason('Reason, for the audit log', 'reason', old?.reason),
      method === 'ban' && reason('Public reason, if any', 'public', old?.public_reason),
      lasts && h('label', 'For', h('select', {name: 'for', value: old ? 'same' : lasts},
        options.map(([value, text]) => h('option', {value}, text)))),
    ],
    send: async form => {
      const same = form.get('for') === 'same';
      const out = await one(method, {
        target: about.kind === 'domain' ? asDomain(about.target) : about.target,
        reason: form.get('reason'), public_reason: form.get('public') ?? '',
        for: same ? left() : Number(form.get('for')),
        shorten: Boolean(old) && !same, // only an end that the admin has seen
      });
      done?.(out.target);
      return describe(method, out);
    },
  });
}

const ending = ({until}) => until ? `until ${new Date(until).toLocaleString('en-GB', {dateStyle: 'medium', timeStyle: 'short'})}` : 'for good';

export function decide(method, c) {
  const {verb, danger, about} = decisions[method];
  ask({
    title: [verb, ' from ', h('bdi', c.name || 'unnamed')], verb, danger,
    fields: [
      h('p.muted', about),
      h('p', `${plural(c.held, 'event')} held on `, h('code', c.type), '. The decision also covers the types below it, and what is held meanwhile.'),
      h('p', h('code.muted', c.publisher)),
    ],
    send: async () => describeDecisions(method, await call(method, {target: c.publisher, type: c.type})),
  });
}

function describeDecisions(method, decided) {
  if (!decided.length) return 'Nothing changed: the case was already closed.';
  const v = decided.at(-1).verdict;
  return [`${decisions[method].done} ${plural(sum(decided, d => d.events), 'event')} of `, h('bdi', decided[0].name),
    decided.length > 1 ? `, in ${decided.length} cases.` : '.',
    v && (v.observed ? ` It would be ${v.step}, but the policy only observes.` : ` It is ${v.step}, which ends ${relative(v.until)}.`)];
}

function describe(method, out) {
  const who = subject(out);
  if (method === 'ban' && out.admin) return ['No effect: ', who, ' is an admin, and no listing binds an admin. Use weir revoke.'];
  if (!orders[method].lasts && !out.removed && !out.pardoned) return ['Nothing changed: ', who, ` has no entry of its own, and is ${out.standing}.`];
  return [`${orders[method].done} `, who, orders[method].lasts && ` ${ending(out)}`, '.',
    out.standing !== orders[method].aim && ` But it is ${out.standing}; its page says why.`,
    method === 'ban' && out.mode !== 'enforce' && ` The policy’s blacklist.mode is ${out.mode}, so it is not refused.`];
}

export function tell(text) {
  render(toast, h('p', text));
  clearTimeout(fading);
  fading = setTimeout(() => render(toast), 10_000);
}

export function dismiss() {
  dialog.close();
  render(toast);
}
