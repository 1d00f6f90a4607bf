// The dialog for ban, unban and allow, and for the decisions on a case.

import {call, one} from './api.js';
import {h, render} from './dom.js';
import {plural, relative, sum} from './format.js';
import {reload} from './route.js';
import {button, notice} from './widgets.js';

const orders = {
  'ban': {verb: 'Ban', done: 'Banned', aim: 'listed', lasts: 3600, about: 'Cuts its connections, refuses it, and lists it in the relay’s DNS zones. Only admins see the reason. The party, the zones and linked relays get the public one.'},
  'unban': {verb: 'Unban', done: 'Unbanned', aim: 'clean', about: 'Lifts a ban, and takes an identity off the ladder.'},
  'allow': {verb: 'Allow', done: 'Allowed', aim: 'allowed', lasts: 86400, about: 'Exempts it from every listing and from floodwatch. Its credential, grants and rate still hold.'},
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

// ask shows a form. send carries it out, and returns what to tell.
function ask({title, fields, verb, danger, send}) {
  let busy = false;
  const submit = async e => {
    e.preventDefault();
    if (busy) return;
    busy = true;
    try {
      const outcome = await send(new FormData(e.target));
      dialog.close();
      tell(outcome);
    } catch (failure) {
      draw(failure.status ? failure.message : 'The relay did not answer, so the order may or may not have taken effect.');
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

// order asks for the target too, unless it is given.
export function order(method, target, name) {
  const {verb, lasts, about} = orders[method];
  ask({
    title: [verb, name && [' ', h('bdi', name)]], verb, danger: method === 'ban',
    fields: [
      h('p.muted', about),
      target ? target !== name && h('p', h('code.muted', target)) : h('label', 'Name, id, address, prefix or domain',
        h('input', {name: 'target', required: true, maxlength: 300, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false'})),
      h('label', 'Reason, for the audit log', h('input', {name: 'reason', maxlength: 200, autocomplete: 'off'})),
      method === 'ban' && h('label', 'Public reason, if any', h('input', {name: 'public', maxlength: 200, autocomplete: 'off'})),
      lasts && h('label', 'For', h('select', {name: 'for', value: lasts}, lengths.map(([value, text]) => h('option', {value}, text)))),
    ],
    send: async form => describe(method, await one(method, {
      target: target ?? form.get('target').trim(), reason: form.get('reason'), public_reason: form.get('public') ?? '', for: Number(form.get('for')),
    })),
  });
}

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
  const who = h('bdi', out.name ?? out.target);
  if (method === 'ban' && out.admin) return ['No effect: ', who, ' is an admin, and no listing binds an admin. Use weir revoke.'];
  if (!orders[method].lasts && !out.removed && !out.pardoned) return ['Nothing changed: ', who, ` has no entry of its own, and is ${out.standing}.`];
  return [`${orders[method].done} `, who, '.', out.standing !== orders[method].aim && ` But it is ${out.standing}; its page says why.`,
    method === 'ban' && out.mode !== 'enforce' && ` The policy’s blacklist.mode is ${out.mode}, so it is not refused.`];
}

function tell(text) {
  render(toast, h('p', text));
  clearTimeout(fading);
  fading = setTimeout(() => render(toast), 10_000);
}

export function dismiss() {
  dialog.close();
  render(toast);
}
