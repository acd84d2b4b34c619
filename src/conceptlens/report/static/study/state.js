// What the reader has chosen, and who wants to hear of a change.
import { data } from "data.js";

export const state = { view: "findings", layer: data.best, concepts: new Set() };
const listeners = [];

export const currentLayer = () => data.layers[state.layer];
export const passes = concept => state.concepts.size === 0 || state.concepts.has(concept);
export const onChange = listener => listeners.push(listener);

export function change(changes) {
  Object.assign(state, changes);
  for (const listener of listeners) listener(changes);
}

export function toggleConcept(concept) {
  const concepts = new Set(state.concepts);
  if (!concepts.delete(concept)) concepts.add(concept);
  change({ concepts });
}
