// Lays out what `state` says. Text from the server enters the page only as text nodes.

/**
 * @typedef {"good" | "doubtful" | "bad"} Health
 * @typedef {{severity: string, summary: string, detail: string, advice: string}} Alert
 * @typedef {{name: string, color: string, now: string, values: string[]}} Line
 * @typedef {{title: string, svg: string, columns: [number, number][], lines: Line[]}} Plot
 * @typedef {{address: string, role: string, isMyself: boolean, state: Health}} Member
 * @typedef {{color: string, slots: [number, number][], nodes: Member[]}} Shard
 * @typedef {{name: string, detail: string, figure: string, size: number}} Rank
 * @typedef {{title: string, note: string, ranks: Rank[]}} Ranking
 * @typedef {{title: string, columns: string[], rows: {state: Health, cells: string[]}[]}} Table
 * @typedef {{unixSeconds: number, took: string, seconds: number, command: string}} SlowCommand
 * @typedef {object} State
 * @property {string} role
 * @property {string[]} facts
 * @property {string | null} notReady
 * @property {Alert[]} alerts
 * @property {Plot[]} plots
 * @property {Shard[] | null} cluster
 * @property {Ranking[]} rankings
 * @property {Table[]} tables
 * @property {SlowCommand[] | null} slow
 */

const PERIOD_MS = 1000;
const PATIENCE_MS = 5000;
const SLOTS = 16384;

/** Where the pointer is, so that a plot that is drawn again keeps its cursor. */
let pointer = { x: -1, y: -1 };
/** @type {WeakMap<Element, () => void>} */
const cursorMovers = new WeakMap();
/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * @param {string} name A tag, and then classes, each after a dot.
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
function make(name, ...children) {
  const [tag = "div", ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children);
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {Record<string, string>} properties
 * @returns {HTMLElement}
 */
function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
  return element;
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Gives a container a child for each item. An unchanged one stays, and so does a selection in it.
 * @template T
 * @param {string} id
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} render
 * @returns {void}
 */
function fill(id, items, render) {
  const container = byId(id);
  items.forEach((item, index) => {
    const old = container.children[index];
    const text = JSON.stringify(item);
    if (old && shown.get(old) === text) return;
    const child = render(item);
    shown.set(child, text);
    if (old) old.replaceWith(child);
    else container.append(child);
  });
  while (container.children.length > items.length) container.lastElementChild?.remove();
}

/**
 * @param {string} title
 * @param {Node | string} note
 * @param {...Node} body
 * @returns {HTMLElement}
 */
function card(title, note, ...body) {
  const heading = make("div.heading", make("h2", title), make("span.note", note));
  const section = make("section.card", heading, ...body);
  section.ariaLabel = title;
  return section;
}

/**
 * Text that may be cut short, and is then whole in a tooltip.
 * @param {string} text
 * @returns {HTMLElement}
 */
function code(text) {
  const element = make("code", text);
  element.title = text;
  return element;
}

/**
 * @param {Health} health
 * @returns {HTMLElement}
 */
function dot(health) {
  const element = make(`span.dot.${health}`);
  element.role = "img";
  element.ariaLabel = { good: "healthy", doubtful: "in doubt", bad: "failing" }[health];
  return element;
}

/**
 * @param {number} unixMs
 * @returns {string}
 */
function clock(unixMs) {
  const date = new Date(unixMs);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString([], { hourCycle: "h23" }) : date.toLocaleDateString();
}

/**
 * @param {Alert} alert
 * @returns {HTMLElement}
 */
function renderAlert({ severity, summary, detail, advice }) {
  const parts = advice.split("`").map((part, index) => (index % 2 ? make("code", part) : part));
  const text = [make("strong", summary), make("span", detail), make("span.advice", ...parts)];
  return make(`div.alert.${severity}`, make("span.severity", severity), ...text);
}

/**
 * @param {Plot} plot
 * @returns {HTMLElement}
 */
function renderPlot({ title, svg, columns, lines }) {
  const drawnAt = Date.now();
  const drawing = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  const cursor = make("div.cursor");
  const canvas = make("div.canvas", drawing, cursor);
  const time = make("time");
  const values = lines.map((line) => make("b", line.now));
  const entries = lines.map((line, index) => {
    const entry = make("li", values[index] ?? "", make("span", line.name));
    return styled(entry, { "--color": line.color });
  });
  const section = card(title, time, make("ul.legend", ...entries), canvas);

  cursorMovers.set(section, () => {
    const { left, top, width, bottom } = canvas.getBoundingClientRect();
    const share = (pointer.x - left) / width;
    const isInside = share >= 0 && share <= 1 && pointer.y >= top && pointer.y <= bottom;
    const distances = columns.map(([place]) => Math.abs(place - share));
    const nearest = isInside ? distances.indexOf(Math.min(...distances)) : -1;
    const column = columns[nearest];
    cursor.hidden = !column;
    if (column) cursor.style.left = `${column[0] * 100}%`;
    time.textContent = column ? clock(drawnAt - column[1]) : "";
    lines.forEach((line, index) => {
      const [value, text] = [values[index], line.values[nearest] ?? line.now];
      if (value && value.textContent !== text) value.textContent = text;
    });
  });
  return section;
}

/** @returns {void} */
function moveCursors() {
  for (const plot of byId("plots").children) cursorMovers.get(plot)?.();
}

/**
 * @param {Shard} shard
 * @returns {number}
 */
function slotCount({ slots }) {
  return slots.reduce((count, [first, last]) => count + last - first + 1, 0);
}

/**
 * @param {Shard} shard
 * @returns {HTMLElement}
 */
function renderShard(shard) {
  const ranges = shard.slots.map(([first, last]) => (first < last ? `${first}–${last}` : first));
  const slots = make("div.slots", make("b", `${slotCount(shard)} slots`), code(ranges.join(" ")));
  const nodes = shard.nodes.map(({ address, role, isMyself, state }) => {
    const mark = isMyself ? [make("span.myself", "this node")] : [];
    return make("li", dot(state), code(address), ...mark, make("span.note", role));
  });
  return styled(make("div.shard", slots, make("ul", ...nodes)), { "--color": shard.color });
}

/**
 * @param {Shard[]} shards
 * @returns {HTMLElement}
 */
function renderCluster(shards) {
  const map = make("div.map");
  for (const { color, slots, nodes } of shards) {
    for (const [first, last] of slots) {
      const range = styled(make(`span.${nodes[0]?.state ?? "bad"}`), {
        "--color": color,
        left: `${(first / SLOTS) * 100}%`,
        width: `${((last - first + 1) / SLOTS) * 100}%`,
      });
      range.title = `${first}–${last} on ${nodes[0]?.address ?? ""}`;
      map.append(range);
    }
  }
  const assigned = shards.reduce((count, shard) => count + slotCount(shard), 0);
  const note = `${assigned} of ${SLOTS} slots assigned`;
  return card("Cluster", note, map, make("div.shards", ...shards.map(renderShard)));
}

/**
 * @param {Ranking} ranking
 * @returns {HTMLElement}
 */
function renderRanking({ title, note, ranks }) {
  const largest = Math.max(...ranks.map((rank) => rank.size)) || 1;
  const rows = ranks.map(({ name, detail, figure, size }) => {
    const row = make("li", code(name), make("span.note", detail), make("b", figure));
    return styled(row, { "--share": `${(size / largest) * 100}%` });
  });
  return card(title, note, rows.length ? make("ol.ranks", ...rows) : make("p.empty", "None so far."));
}

/**
 * @param {SlowCommand[]} commands
 * @returns {Ranking}
 */
function asRanking(commands) {
  const ranks = commands.map(({ unixSeconds, took, seconds, command }) => {
    return { name: command, detail: clock(unixSeconds * 1000), figure: took, size: seconds };
  });
  return { title: "Slow commands", note: "newest first", ranks };
}

/**
 * @param {Table} table
 * @returns {HTMLElement}
 */
function renderTable({ title, columns, rows }) {
  if (!rows.length) return card(title, "", make("p.empty", "None so far."));
  const head = make("thead", make("tr", ...columns.map((column) => make("th", column))));
  const body = rows.map(({ state, cells: [name = "", ...rest] }) => {
    const cells = [make("span.named", dot(state), code(name)), ...rest];
    return make("tr", ...cells.map((cell) => make("td", cell)));
  });
  return card(title, "", make("div.scroll", make("table", head, make("tbody", ...body))));
}

/**
 * @param {Health} health
 * @param {string} text
 * @returns {void}
 */
function showStatus(health, text) {
  fill("status", [{ health, text }], () => make(`span.pill.${health}`, dot(health), text));
}

/**
 * @param {State} state
 * @returns {void}
 */
function render(state) {
  const { role, facts, notReady, alerts } = state;
  document.title = `${alerts.length ? `(${alerts.length}) ` : ""}${role} ${location.host} · larder`;
  fill("identity", [role, ...facts], (fact) => make("span", fact));
  const isCritical = alerts.some((alert) => alert.severity === "critical");
  if (notReady) showStatus("bad", `Not ready: ${notReady}`);
  else if (!alerts.length) showStatus("good", "Ready, no alerts");
  else showStatus(isCritical ? "bad" : "doubtful", `${alerts.length} alert${alerts[1] ? "s" : ""}`);

  fill("alerts", alerts, renderAlert);
  fill("plots", state.plots, renderPlot);
  fill("cluster", state.cluster?.length ? [state.cluster] : [], renderCluster);
  fill("tables", state.tables, renderTable);
  fill("rankings", state.rankings.concat(state.slow ? asRanking(state.slow) : []), renderRanking);
  moveCursors();
}

/** @returns {number} */
function plotWidth() {
  const width = document.querySelector(".canvas")?.clientWidth ?? 400;
  return Math.min(Math.max(width, 100), 4000);
}

/** @returns {Promise<void>} */
async function refresh() {
  const span = document.querySelector("#span :checked")?.getAttribute("value") ?? "300";
  const width = plotWidth();
  // Not relative to the page's address, which may hold credentials that fetch would refuse.
  const url = new URL(`state?seconds=${span}&width=${width}`, location.origin + location.pathname);
  let problem = "The server does not answer.";
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.ok) {
      render(await response.json());
      problem = "";
    } else {
      problem = await response.text();
    }
  } catch (error) {
    console.warn(error);
  }
  document.body.classList.toggle("stale", problem !== "");
  if (problem) showStatus("bad", problem);
  else if (plotWidth() !== width) await refresh();
}

/** @returns {Promise<void>} */
async function keepRefreshing() {
  const started = performance.now();
  // A hidden page costs the server nothing.
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, PERIOD_MS - (performance.now() - started));
}

document.addEventListener("pointermove", (event) => {
  pointer = { x: event.clientX, y: event.clientY };
  moveCursors();
});
byId("span").addEventListener("change", refresh);
await keepRefreshing();
