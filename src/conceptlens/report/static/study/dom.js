// Builds elements. Strings always become text nodes, so a name can never become markup.

export const one = (selector, root = document) => root.querySelector(selector);
export const all = (selector, root = document) => [...root.querySelectorAll(selector)];

/** `element("p.small.muted", { title }, ...children)`. Children that are null or false are left out. */
export function element(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.flat().filter(child => child != null && child !== false));
  return node;
}

export const whole = value => value.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const fixed = value => value?.toFixed(2) ?? "–";
export const percent = share => `${(100 * share).toFixed(share > 0 && share < 0.01 ? 2 : 0)}%`;
