// User-supplied text enters the page only as text nodes, so it cannot inject markup.
const PAGE_SIZE = 25;
const COLUMN_WIDTH = 170;
const ROW_HEIGHT = 38;
const MAX_LABEL_LENGTH = 24;
const FALLBACK_REASONS = { no_entity: "the question names nothing in the graph", no_path: "no path joins the question to a choice" };
const getElement = (id) => document.getElementById(id);
const questions = JSON.parse(getElement("data").textContent);
const thumbnails = JSON.parse(getElement("thumbnails").textContent);
const searchTexts = questions.map((q) =>
  [q.id, q.stem, ...q.choices, ...q.answers.flatMap((a) =>
    [...a.knowledge.flat().map(([, text]) => text), ...a.evidence.flat().flatMap(([, edges]) => edges.flat()),
      ...a.images.map((image) => image.caption)])].join("\n").toLowerCase());
const outcomeFilters = {
  all: () => true,
  right: (isCorrect) => isCorrect.every(Boolean),
  wrong: (isCorrect) => !isCorrect.some(Boolean),
  abstained: (_, question) => question.answers.some((answer) => answer.abstained),
  differ: (_, question) => question.answers[0].chosen !== question.answers[1].chosen,
  first: (isCorrect) => isCorrect[0] && !isCorrect[1],
  second: (isCorrect) => isCorrect[1] && !isCorrect[0],
};
let matches = [];

function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function createShape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children);
  return node;
}

function createLabel(className, x, y, text) {
  const shown = text.length > MAX_LABEL_LENGTH ? `${text.slice(0, MAX_LABEL_LENGTH - 1)}\u2026` : text;
  return createShape("text", { class: className, x, y }, shown, createShape("title", {}, text));
}

// Draws one choice's paths as a graph, a row for each. A concept is drawn once in each column.
function drawPaths(paths) {
  if (!paths.length) return [];
  const columnCount = Math.max(...paths.map(([, edges]) => edges.length));
  const positions = new Map();
  const shapes = paths.flatMap(([weight, edges, concepts], row) => {
    const y = (row + 0.5) * ROW_HEIGHT;
    const points = concepts.map((concept, index) => {
      const x = COLUMN_WIDTH * (0.4 + (index === edges.length ? columnCount : index));
      const key = JSON.stringify([x, concept]);
      if (!positions.has(key)) positions.set(key, [x, y, concept]);
      return positions.get(key);
    });
    const steps = edges.flatMap(([head, relation], index) => {
      const [[x1, y1], [x2, y2]] = points.slice(index);
      const line = { points: [x1, y1, x1 + 30, y, x2 - 30, y, x2, y2].join(" "), "stroke-width": 0.5 + 2 * weight / (paths[0][0] || 1) };
      const label = head === concepts[index] ? `${relation} \u2192` : `\u2190 ${relation}`;
      return [createShape("polyline", line), createLabel("relation", (x1 + x2) / 2, y + 13, label)];
    });
    return [...steps, createLabel("weight", COLUMN_WIDTH * (columnCount + 0.9), y + 4, `+${weight.toFixed(2)}`)];
  });
  const nodes = [...positions.values()].flatMap(([x, y, concept]) =>
    [createShape("circle", { cx: x, cy: y, r: 4 }), createLabel("concept", x, y - 7, concept)]);
  const width = COLUMN_WIDTH * (columnCount + 1.1);
  const viewBox = `0 0 ${width} ${ROW_HEIGHT * paths.length}`;
  return [createShape("svg", { class: "evidence", role: "img", width, viewBox }, ...shapes, ...nodes)];
}

function renderCells(answer, model, choice) {
  const percent = `${(100 * answer.probabilities[choice]).toFixed(1)}%`;
  const bar = createElement("div", "", percent);
  bar.style.setProperty("--percent", percent);
  const edges = answer.knowledge[choice].map(([kind, text]) => Object.assign(createElement("span", kind, text), { title: kind }));
  return [
    createElement("td", `probability model-${model}${answer.chosen === choice ? " chosen" : ""}`, bar),
    createElement("td", "knowledge", ...drawPaths(answer.evidence[choice]), ...edges),
  ];
}

function renderImage(image) {
  const thumbnail = Object.assign(createElement("img", ""), { src: `data:image/jpeg;base64,${thumbnails[image.image]}`, alt: image.file });
  return createElement("figure", "", thumbnail, createElement("figcaption", "",
    createElement("p", "", createElement("b", "", image.keyword), " ", image.caption),
    createElement("p", "knowledge", ...image.scene_graph.map((edge) => createElement("span", "", edge.join(" ")))),
    createElement("p", "knowledge", `${image.source} (licence: ${image.licence})`)));
}

function renderQuestion(question) {
  const rows = question.choices.map((text, choice) =>
    createElement("tr", choice === question.label ? "answer" : "", createElement("td", "choice", text),
      ...question.answers.flatMap((answer, model) => renderCells(answer, model, choice))));
  const heading = createElement("h3", "", question.stem, " ", createElement("span", "muted", question.id));
  const images = new Map(question.answers.flatMap((answer) => answer.images).map((image) => [image.keyword + image.image, image]));
  const notes = question.answers.flatMap((answer, model) =>
    [answer.abstained && "Abstained", answer.fallback && `Text model only: ${FALLBACK_REASONS[answer.fallback]}`]
      .filter(Boolean).map((text) => createElement("p", `note model-${model}`, text)));
  return createElement("article", "", heading, ...notes, createElement("div", "images", ...[...images.values()].map(renderImage)), createElement("table", "", ...rows));
}

function showMore() {
  const list = getElement("questions");
  list.append(...matches.slice(list.children.length, list.children.length + PAGE_SIZE).map(renderQuestion));
  getElement("more").hidden = list.children.length === matches.length;
}

function applyFilters() {
  const words = getElement("search").value.toLowerCase().split(/\s+/);
  const matchesOutcome = outcomeFilters[getElement("outcome").value];
  const slice = getElement("slice").value;
  matches = questions.filter((question, index) =>
    matchesOutcome(question.answers.map((answer) => answer.chosen === question.label), question)
    && (slice === "" || question.slices.includes(Number(slice)))
    && words.every((word) => searchTexts[index].includes(word)));
  getElement("count").textContent = `${matches.length} of ${questions.length}`;
  getElement("questions").replaceChildren();
  showMore();
}

getElement("filters").addEventListener("input", applyFilters);
getElement("more").addEventListener("click", showMore);
applyFilters();
