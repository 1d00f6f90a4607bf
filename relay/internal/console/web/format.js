// Numbers and times as the page words them.

const whole = new Intl.NumberFormat('en');
const brief = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const rough = new Intl.NumberFormat('en', {maximumSignificantDigits: 2});

export const count = n => whole.format(n);
export const compact = n => n !== 0 && Math.abs(n) < 1 ? rough.format(n) : brief.format(n);
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const shortID = id => id.slice(0, 8);
export const shortIDs = text => text.replace(/\b([a-z2-7]{8})[a-z2-7]{44}\b/g, '$1…');
export const clip = (text, n) => [...text].length > n ? `${[...text].slice(0, n - 1).join('')}…` : text;
export const sum = (items, of = n => n) => items.reduce((total, item) => total + of(item), 0);

export function span(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3570) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${count(Math.round(seconds / 86400))} days`;
}

export function relative(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  if (Math.abs(seconds) < 2) return 'now';
  return seconds < 0 ? `${span(-seconds)} ago` : `in ${span(seconds)}`;
}

export const clock = (time, seconds) =>
  new Date(time).toLocaleTimeString('en-GB', {hour: '2-digit', minute: '2-digit', second: seconds ? '2-digit' : undefined});
