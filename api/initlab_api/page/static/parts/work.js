// The heading that a job and an analysis share.

import { h } from "../dom.js";
import { isActive } from "../live.js";
import { go } from "../navigation.js";
import { badge, bar, pageTitle, stopOrRetry, tags, when } from "./widgets.js";

export function workHeading(collection, work, { title, about, actions = [] }) {
  const retriable = work.state === "failed" || work.state === "cancelled";
  const change = stopOrRetry(`/v1/${collection}/${work.id}`, work, retriable, ({ id }) =>
    go(`/${collection}/${id}`),
  );
  const section = collection[0].toUpperCase() + collection.slice(1);
  return [
    pageTitle(title, {
      above: [h("a", { href: `/${collection}` }, section), ` / ${work.id}`],
      about: [
        badge(work.state),
        ...about,
        h("span", `${work.owner}, `, when(work.created_at)),
        tags(work.tags),
      ],
      actions: [actions, work.can_change && change],
    }),
    work.notes && h("p.notes", work.notes),
    isActive(work) && bar(work.progress),
    work.waiting && h("p.callout", work.waiting),
    work.error && h("p.callout.bad", work.error),
  ];
}
