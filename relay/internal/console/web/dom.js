// Views describe the page with h, and render makes it so. No string ever becomes markup.

const svgTags = new Set(['svg', 'g', 'path', 'line', 'rect', 'circle', 'text', 'title', 'defs', 'pattern']);

// What could hide or reorder text is shown as its code point.
const unseen = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const plain = text => String(text).replace(unseen, c => `‹U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}›`);

// h('td.num', {title: 'x'}, child, …). A child is text, another h, an array of them, or nothing.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const first = rest[0];
  const attrs = first && typeof first === 'object' && !Array.isArray(first) && !(first instanceof Shape) ? {...rest.shift()} : {};
  attrs.class = [...classes, attrs.class].filter(Boolean).join(' ') || null;
  return new Shape(tag, attrs, children(rest));
}

class Shape {
  constructor(tag, attrs, kids) { Object.assign(this, {tag, attrs, kids}); }
}

const children = list => list.flat(Infinity).filter(c => c || c === 0).map(c => c instanceof Shape ? c : plain(c));

const shapes = new WeakMap();

// render keeps the nodes that it can, so that focus, selection and typed text outlive a refresh.
// A child with a key keeps its node wherever it moves.
export function render(parent, ...list) {
  const focused = document.activeElement;
  patchChildren(parent, children(list));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({preventScroll: true});
}

const kindOf = shape => shape instanceof Shape ? `${shape.tag} ${shape.attrs.key ?? shape.attrs.id ?? shape.attrs.class?.split(' ')[0]}` : '';

function patchChildren(parent, kids) {
  const spare = Map.groupBy(parent.childNodes, node => node.nodeType === Node.TEXT_NODE ? '' : kindOf(shapes.get(node)) || 'foreign');
  const nodes = kids.map(shape => patch(spare.get(kindOf(shape))?.shift() ?? create(shape), shape));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create(shape) {
  if (!(shape instanceof Shape)) return document.createTextNode('');
  return svgTags.has(shape.tag) ? document.createElementNS('http://www.w3.org/2000/svg', shape.tag) : document.createElement(shape.tag);
}

function patch(node, shape) {
  if (!(shape instanceof Shape)) {
    if (node.data !== shape) node.data = shape;
    return node;
  }
  const before = shapes.get(node)?.attrs ?? {};
  shapes.set(node, shape);
  patchChildren(node, shape.kids);
  for (const name of Object.keys({...before, ...shape.attrs})) {
    const value = shape.attrs[name];
    if (value === before[name] || name === 'key') continue;
    if (name.startsWith('on') || name === 'value') node[name] = value ?? null;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? '' : name === 'href' ? value : plain(value));
  }
  return node;
}
