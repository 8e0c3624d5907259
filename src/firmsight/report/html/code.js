// One function's source beside its instructions. code.py makes the rows. A place is a line, as "file:number".
"use strict";

const LEAST_SHADE = 0.04;
const SHADE_RANGE = 0.4;
const VERTICAL_ELLIPSIS = "\u22EE";

function unpackLine([number, tokens, cycles, stalls, findings]) {
  return { number, tokens, cycles, stalls, findings };
}

function unpackInstruction([address, text, cycles, runs, stalls, file, line, remark]) {
  return { address, text, cycles, runs, stalls, file, line, remark };
}

function figure(value) {
  if (!value) return "";
  return value.toLocaleString("en", { maximumFractionDigits: 1 });
}

function cell(className, text) {
  return element("td", { className }, text);
}

function mostCyclesOf(rows) {
  return rows.reduce((most, row) => Math.max(most, row.cycles), 0);
}

function shadedRow(place, cycles, mostCycles, cells) {
  const row = element("tr", { onclick: () => choose(place) }, cell("figure", figure(cycles)), ...cells);
  row.dataset.place = place;
  row.classList.toggle("hottest", cycles === mostCycles);
  if (cycles > 0) {
    const opacity = LEAST_SHADE + (SHADE_RANGE * cycles) / mostCycles;
    row.style.background = `rgb(var(--heat) / ${opacity.toFixed(2)})`;
  }
  return row;
}

function worstFirst(stalls) {
  const causes = Object.entries(stalls).map(([name, cycles]) => ({ name, cycles }));
  return causes.sort((one, other) => other.cycles - one.cycles);
}

function stallTooltip(causes) {
  return causes.map(({ name, cycles }) => `${figure(cycles)} cycles: ${data.stalls[name]}`).join("\n");
}

function stallTotalCell(stalls) {
  const causes = worstFirst(stalls);
  const total = causes.reduce((sum, cause) => sum + cause.cycles, 0);
  return element("td", { className: "stalls figure", title: stallTooltip(causes) }, figure(total));
}

function stallListCell(stalls) {
  const causes = worstFirst(stalls);
  const listed = causes.map(({ name, cycles }) => `${figure(cycles)} ${name.replaceAll("_", " ")}`);
  return element("td", { className: "stalls", title: stallTooltip(causes) }, listed.join(", "));
}

// The tokens are a class and its text, by turns.
function highlightedCell(tokens) {
  const highlighted = element("td", {});
  for (let index = 0; index < tokens.length; index += 2) {
    highlighted.append(element("span", { className: tokens[index] }, tokens[index + 1]));
  }
  return highlighted;
}

// One with nothing in the columns of figures.
function unnumberedRow(className, lastCell) {
  return element("tr", { className }, element("td", { colSpan: 3 }), lastCell);
}

function findingRow([message, ...reasons]) {
  const reasonLines = reasons.map((reason) => `\n${reason}`).join("");
  return unnumberedRow("finding", element("td", {}, element("b", {}, message), reasonLines));
}

function* sourceRows(file, mostCycles) {
  let title = file.name;
  if (file.remark) title += ` (${file.remark})`;
  yield element("tr", { className: "file" }, element("td", { colSpan: 4 }, title));
  let previous = null;
  for (const line of file.lines.map(unpackLine)) {
    if (previous && line.number > previous + 1 && file.isFound) {
      yield unnumberedRow("gap", cell("", VERTICAL_ELLIPSIS));
    }
    const cells = [stallTotalCell(line.stalls), cell("number", line.number), highlightedCell(line.tokens)];
    yield shadedRow(`${file.name}:${line.number}`, line.cycles, mostCycles, cells);
    yield* line.findings.map(findingRow);
    previous = line.number;
  }
}

function instructionRow(instruction, files, mostCycles) {
  let place = "";
  if (instruction.file !== null) place = `${files[instruction.file].name}:${instruction.line}`;
  const notes = stallListCell(instruction.stalls);
  if (instruction.remark) {
    const className = byId("instructions").dataset.remarkClass;
    notes.prepend(element("span", { className }, instruction.remark), " ");
  }
  const cells = [
    cell("figure", figure(instruction.runs)),
    cell("number", instruction.address.toString(16).padStart(8, "0")),
    cell("number", instruction.line ?? ""),
    cell("instruction", instruction.text),
    notes,
  ];
  const row = shadedRow(place, instruction.cycles, mostCycles, cells);
  row.classList.toggle("idle", instruction.runs === 0);
  return row;
}

function fill(table, headings, rows) {
  const headingCells = headings.map((heading) => element("th", {}, heading));
  const head = element("thead", {}, element("tr", {}, ...headingCells));
  const body = element("tbody", {});
  for (const row of rows) body.append(row);
  table.replaceChildren(head, body);
  table.parentElement.hidden = !rows.length;
}

function wasRun(instructions) {
  return instructions.some((instruction) => instruction.runs !== null);
}

function fillSource(files, instructions) {
  const mostCycles = mostCyclesOf(files.flatMap((file) => file.lines.map(unpackLine)));
  const rows = files.flatMap((file) => [...sourceRows(file, mostCycles)]);
  const cyclesHeading = mostCyclesOf(instructions) ? "cycles" : "";
  const stallsHeading = wasRun(instructions) ? "stalled" : "";
  byId("blue").hidden = !rows.some((row) => row.className === "finding");
  fill(byId("source"), [cyclesHeading, stallsHeading, "line", "source"], rows);
}

function fillInstructions(files, instructions) {
  const mostCycles = mostCyclesOf(instructions);
  const rows = instructions.map((instruction) => instructionRow(instruction, files, mostCycles));
  let headings = ["cycles", "", "address", "line", "instruction", "notes"];
  if (wasRun(instructions)) {
    headings = ["cycles", "runs", "address", "line", "instruction", "stalls and notes"];
  }
  fill(byId("instructions"), headings, rows);
}

function showFunction(name) {
  const files = code.get(name).files;
  const instructions = code.get(name).instructions.map(unpackInstruction);
  byId("code").hidden = false;
  byId("function").textContent = name;
  fillSource(files, instructions);
  fillInstructions(files, instructions);
  const source = byId("source");
  reveal(source.querySelector(".finding") ?? source.querySelector(".hottest"));
  reveal(byId("instructions").querySelector(".hottest"));
}

// Scrolls a row's pane, unless the row is well in view.
function reveal(row) {
  const pane = row?.closest(".pane");
  if (!pane) return;
  const depth = (row.offsetTop - pane.scrollTop) / pane.clientHeight;
  if (depth < 0.05 || depth > 0.9) {
    pane.scrollTop = row.offsetTop - pane.clientHeight / 3;
  }
}

// Marks all that belongs to a line, on both sides.
function choose(place) {
  for (const table of [byId("source"), byId("instructions")]) {
    for (const row of table.querySelectorAll("[data-place]")) {
      row.classList.toggle("chosen", Boolean(place) && row.dataset.place === place);
    }
    reveal(table.querySelector(".chosen"));
  }
}

function lineAt(file, place) {
  if (!place.startsWith(`${file.name}:`)) return undefined;
  return file.lines.map(unpackLine).find((line) => `${file.name}:${line.number}` === place);
}

// A line can be inlined into several functions. This is the one where it cost most.
function holderOf(place) {
  let holder = null;
  let mostCycles = -1;
  for (const [name, { files }] of code) {
    for (const file of files) {
      const line = lineAt(file, place);
      if (line && line.cycles > mostCycles) {
        holder = name;
        mostCycles = line.cycles;
      }
    }
  }
  return holder;
}

function goTo(name, place) {
  const holder = code.has(name) ? name : holderOf(place);
  if (holder === null) return;
  showFunction(holder);
  choose(place);
  byId("code").scrollIntoView({ behavior: "smooth" });
}

// The first table has a function in the last cell of each row.
function showFirstFunction() {
  const rows = data.tables[0]?.rows ?? [];
  const name = rows.map((row) => row.at(-1)).find((each) => code.has(each));
  if (name === undefined) {
    byId("code").hidden = true;
  } else {
    showFunction(name);
  }
}

showFirstFunction();
