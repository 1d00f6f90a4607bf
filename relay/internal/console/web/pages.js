// Tables that are longer than a page.

import {one} from './api.js';
import {h} from './dom.js';
import {count} from './format.js';
import {amend} from './route.js';
import {button} from './widgets.js';

export const pageSize = 50;

export const offsetIn = text => Math.min(1e9, Math.max(0, parseInt(text, 10) || 0));
export const lastOffset = total => Math.max(0, Math.ceil(total / pageSize) - 1) * pageSize;

// find loads the page that the address names, or the last one if that is past the end.
export async function find(method, params, request) {
  const load = async offset => ({...await one(method, {text: params.text?.trim(), ...request, offset}), offset});
  const page = await load(offsetIn(params.offset));
  return page.offset > 0 && !page.rows.length ? load(lastOffset(page.total)) : page;
}

// The buttons are never disabled outright, which would drop the focus.
export function pager({rows, total, offset}, param = 'offset') {
  const end = offset + rows.length;
  if (offset === 0 && total === end) return null;
  const turn = (e, to) => {
    amend({[param]: to});
    const card = e.target.closest('.card');
    if (card.getBoundingClientRect().top < 0) card.scrollIntoView();
  };
  const step = (label, to, can) => button(label, e => can && turn(e, to), {'aria-disabled': String(!can)});
  return h('nav.pager', {'aria-label': 'Pages'},
    h('span.muted', {role: 'status'}, `${count(offset + 1)}–${count(end)}`, total >= 0 && ` of ${count(total)}`),
    step('Previous', Math.max(0, offset - pageSize), offset > 0),
    step('Next', end, total < 0 || end < total));
}
