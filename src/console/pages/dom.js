// Builds elements and brings them up to date. A string only ever becomes a text node or the value
// of an attribute, so event text stays text.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Content */
/** @typedef {string | number | boolean | null | undefined | ((event: never) => unknown)} Value */
/** @typedef {Record<string, Value>} Attributes */

const LISTENERS = ["onclick", "onchange", "oninput", "onsubmit", "onpointermove", "onpointerleave"];

/** @param {Content[]} content */
function nodes(content) {
  return content.flat(2).flatMap((leaf) => {
    if (leaf === false || leaf === null || leaf === undefined || leaf === "") return [];
    return leaf instanceof Node ? leaf : document.createTextNode(String(leaf));
  });
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    if (typeof value === "function") Reflect.set(element, name, value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(content));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  return fill(document.createElement(tag), attributes, content);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function svg(tag, attributes = {}, ...content) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function match(node, model) {
  if (!(node instanceof Element && model instanceof Element)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  // Such an element shows what the pointer is on, which a new model does not know.
  if (node.hasAttribute("data-keep")) return;
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of LISTENERS) Reflect.set(node, name, Reflect.get(model, name));
  if (node instanceof HTMLInputElement) node.checked = node.defaultChecked;
  update(node, [...model.childNodes]);
}

/**
 * Makes `content` the children of `parent`. It reuses the nodes that are there, by tag and
 * `data-key`, so that the focus, scroll positions and open details stay as they are.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function update(parent, ...content) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const children = nodes(content).map((model) => {
    const node = unused.get(identity(model))?.shift();
    if (node) match(node, model);
    return node ?? model;
  });
  for (const node of [...unused.values()].flat()) node.remove();

  let next = parent.firstChild;
  for (const node of children) {
    // Moving a node takes the focus from it, so the others move around that one.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
