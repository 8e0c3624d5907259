// The flame graph. flame.py makes the boxes.
"use strict";

const LEVEL_PIXELS = 22;
const THINNEST = 0.001; // of the width; a box appears once it is zoomed in on
const REDDEST_HUE = 4;
const HUES = 46;

// Gives a box and all above it their places, as shares of the whole width. Children stand side by side from the left.
function layOut(source, parent, left, right) {
  const box = {
    label: source.label,
    function: source.function,
    size: source.size,
    parent,
    depth: parent ? parent.depth + 1 : 0,
    left,
    right,
    children: [],
  };
  // A size that was rounded to nothing leaves no room.
  const widthOfUnit = box.size ? (right - left) / box.size : 0;
  let childLeft = left;
  for (const child of source.children) {
    const childRight = childLeft + child.size * widthOfUnit;
    box.children.push(layOut(child, box, childLeft, childRight));
    childLeft = childRight;
  }
  return box;
}

// From the root upwards.
function ancestorsOf(box) {
  const ancestors = [];
  for (let below = box.parent; below; below = below.parent) {
    ancestors.unshift(below);
  }
  return ancestors;
}

// The box and all above it, level by level, which is the order in which Tab visits them.
function withDescendants(box) {
  const found = [box];
  for (let next = 0; next < found.length; next++) {
    for (const child of found[next].children) found.push(child);
  }
  return found;
}

// A name keeps its colour wherever it stands.
function hueOf(label) {
  let hash = 0;
  for (const character of label) {
    hash = (hash * 31 + character.codePointAt(0)) % 997;
  }
  return REDDEST_HUE + (hash % HUES);
}

function tooltipOf(box) {
  const percent = (box.size / data.flame.root.size) * 100;
  return `${box.label}\n${figure(box.size)} ${data.flame.unit}, ${percent.toFixed(1)}%`;
}

// Where a place of the whole graph is on the screen, when `focus` fills the width.
function percentAcross(place, focus) {
  const share = (place - focus.left) / (focus.right - focus.left);
  return 100 * Math.min(Math.max(share, 0), 1);
}

function buttonOf(box, focus) {
  const left = percentAcross(box.left, focus);
  const right = percentAcross(box.right, focus);
  const button = element("button", { title: tooltipOf(box) }, box.label);
  if (box.depth < focus.depth || !box.parent) button.className = "below";
  button.style.setProperty("--hue", hueOf(box.label));
  button.style.left = `${left}%`;
  button.style.width = `${right - left}%`;
  button.style.bottom = `${box.depth * LEVEL_PIXELS}px`;
  button.onclick = () => {
    zoomTo(box);
    if (code.has(box.function)) showFunction(box.function);
  };
  return button;
}

function zoomTo(focus) {
  const leastWidth = THINNEST * (focus.right - focus.left);
  const wideEnough = withDescendants(focus).filter((box) => box.right - box.left >= leastWidth);
  const levels = wideEnough.at(-1).depth + 1;
  const graph = byId("flame");
  graph.replaceChildren();
  graph.style.height = `${levels * LEVEL_PIXELS}px`;
  for (const box of [...ancestorsOf(focus), ...wideEnough]) {
    graph.append(buttonOf(box, focus));
  }
}

if (data.flame.root.size > 0) {
  zoomTo(layOut(data.flame.root, null, 0, 1));
} else {
  byId("flame").closest("section").hidden = true;
}
