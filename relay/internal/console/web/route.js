// The address's fragment names the view and its settings, as in #/identities?text=depot.

export function route() {
  const [, name = '', query = ''] = location.hash.match(/^#\/(\w*)\??(.*)$/) ?? [];
  return {name, params: Object.fromEntries(new URLSearchParams(query))};
}

export function href(name, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#/${name}${query && '?'}${query}`;
}

// amend changes settings of the view, and loads it again.
export function amend(params) {
  const now = route();
  history.replaceState(null, '', href(now.name, {...now.params, ...params}));
  dispatchEvent(new Event('amended'));
}

export const reload = () => dispatchEvent(new Event('amended'));
// It waits, since a render that removes what has the focus may be the cause.
export const redraw = () => queueMicrotask(() => dispatchEvent(new Event('redraw')));
