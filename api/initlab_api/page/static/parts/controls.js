// Labelled inputs, and those that keep their value in the address.

import { h } from "../dom.js";
import { parameter, remember } from "../navigation.js";

export const labelled = (label, input) => h("label.field", h("span", label), input);

/** `choices` are values, or pairs of a value and its label. */
export function select(choices, value, properties = {}) {
  const options = choices.map((choice) => {
    const [each, label] = Array.isArray(choice) ? choice : [choice, choice];
    return h("option", { value: each, selected: `${each}` === `${value}` }, label);
  });
  return h("select", properties, options);
}

const setParameter = (name, then) => (event) => {
  if (!event.target.reportValidity()) return;
  remember({ [name]: event.target.value, cursor: null });
  then();
};

export function choice(label, name, choices, then, fallback = "") {
  const onchange = setParameter(name, then);
  return labelled(label, select(choices, parameter(name) ?? fallback, { onchange }));
}

export function entry(label, name, then, properties = {}) {
  const onchange = setParameter(name, then);
  return labelled(label, h("input", { value: parameter(name), onchange, ...properties }));
}
