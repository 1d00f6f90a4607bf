// The fields for a party's terms. Each is named after a flag of the weir
// command, which reads its text. Values are texts, by those names.

import {h} from './dom.js';

const plainText = {
  autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false',
};
const roles = ['admin', 'relay', 'issuer'];
const lists = ['publish', 'subscribe', 'role'];
const unfolded = ['name', 'publish', 'subscribe', 'rate'];

export const field = (label, name, values, attrs) =>
  h('label', label,
    h('input', {name, value: values[name], ...plainText, ...attrs}));

const tick = (label, name, value, checked) =>
  h('label.tick', h('input', {type: 'checkbox', name, value, checked}), label);

function grantsField(label, name, values, locked) {
  return h('label', label,
    h('textarea', {
      name, rows: 2, value: values[name], readonly: locked, ...plainText,
      placeholder: 'TYPE, or TYPE: FILTER',
    }),
    locked && h('small.muted', 'Too long to edit here; use weir grant.'));
}

// termFields has the common terms first, and folds the others away.
// blank says what an empty field means.
export function termFields(values, {blank, withRoles, locked = [], more}) {
  const term = (label, name) => field(label, name, values, {placeholder: blank});
  const grants = (label, name) =>
    grantsField(label, name, values, locked.includes(name));
  const held = linesOf(values.role);
  const hasFolded = Object.keys(values)
    .some(name => values[name] && !unfolded.includes(name));
  return [
    grants('May publish, one grant a line', 'publish'),
    grants('May subscribe, one grant a line', 'subscribe'),
    term('Events a second; 0 is no limit', 'rate'),
    h('details', {open: hasFolded}, h('summary', 'More terms'),
      h('div.fields',
        term('Events at once', 'burst'),
        term('Bytes a second, as 2MiB', 'byte-rate'),
        term('Credential lasts, as 14d', 'ttl'),
        term('Renewable for, as 365d', 'renewable'),
        field('Domain', 'domain', values),
        more),
      tick('Wide: may take in whole feeds', 'wide', 'true', !!values.wide),
      withRoles && h('div.tools', {role: 'group', 'aria-label': 'Roles'},
        roles.map(role =>
          tick(`Role ${role}`, 'role', role, held.includes(role))))),
  ];
}

const linesOf = (text = '') =>
  text.split('\n').map(line => line.trim()).filter(Boolean);

export function valuesOfForm(form) {
  const values = {};
  for (const name of form.keys()) {
    values[name] = linesOf(form.getAll(name).join('\n')).join('\n');
  }
  return values;
}

// valuesOfParty has what the relay shows of an identity or an invite.
export const valuesOfParty = party => ({
  publish: party.publish?.join('\n'),
  subscribe: party.subscribe?.join('\n'),
  role: roles.filter(role => party.roles?.includes(role)).join('\n'),
  domain: party.domain,
  wide: party.wide ? 'true' : '',
});

// lockedLists names those that the relay has cut short, or that have a grant
// of several lines. Saving one from its field would change its meaning.
export const lockedLists = party => ['publish', 'subscribe'].filter(name =>
  party[name]?.some(grant => /^…|…$|\n/.test(grant)));

// optionsOf returns a flag for each value that differs from the one before.
export function optionsOf(values, before) {
  const names = Object.keys({...before, ...values});
  return names.filter(name => name !== 'name').flatMap(name => {
    const value = values[name] ?? '';
    if (value === linesOf(before[name]).join('\n')) return [];
    if (name === 'wide') return {name, value: value || 'false'};
    if (!lists.includes(name) || !value) return {name, value};
    return linesOf(value).map(line => ({name, value: line}));
  });
}
