// The service's messages name the flags of the command line. Here they are reworded to name the console's
// fields. Only known phrases are, and never within the user's own text, so a column called --fresh stays so.

import { link } from "./address.js";
import { h } from "./dom.js";
import { titled } from "./format.js";
import { suggestion } from "./suggestions.js";

const LABELS = new Map([
  ["na", "NA"],
  ["fresh", "Start over"],
  ["from", "Learn from"],
  ["index", "Find similar rows"],
  ["id", "Id column"],
  ["rule", "Rules to add"],
  ["no_rule", "Rules to drop"],
]);

/** The label of an option's field. */
export const labelOf = (option) => LABELS.get(option) ?? titled(option);

/** A message as text and elements, in the console's words. */
export function reword(message) {
  const [text, parts] = [withFlags(message), []];
  let done = 0;
  for (const { index } of text.matchAll(ANY_PHRASE)) {
    const [match, words] = phraseAt(text, index);
    parts.push(text.slice(done, index), typeof words === "string" ? fromTemplate(words) : words(...match));
    done = index + match[0].length;
  }
  return [...parts, text.slice(done)];
}

/** Whether a message has these words of its own, and not only within the user's text. */
export function says(text, words) {
  const quotes = [...text.matchAll(pattern(USERS_TEXT, "g"))];
  const isQuoted = (at) => quotes.some(({ index, 0: quote }) => index < at && at < index + quote.length);
  for (let at = -1; (at = text.indexOf(words, at + 1)) >= 0;) if (!isQuoted(at)) return true;
  return false;
}

// The user's text

const re = String.raw;
const pattern = (source, flags = "") => new RegExp(source, `mu${flags}`);

/** Python's repr of a text, which `quoted` in api/errors.py may have cut to 60, 120 or 200 characters. */
const reprIn = (mark) => {
  const cut = [196, 116, 56].map((length) => re`(?:[^${mark}\n]|(?<=\\)${mark}){${length}}\.\.\.`);
  return re`${mark}(?:${cut.join("|")}|(?:[^${mark}\\\n]|\\.)*${mark}(?!\w))`;
};
const REPR = re`(?<![^\s(\[=])(?:${reprIn("'")}|${reprIn('"')})`;
const SHELL_WORD = re`'[^']*'(?:"'"'[^']*')*`;
// Names go unquoted in lists of choices, and in the lines that describe a data set or list its rules.
const USERS_TEXT = [
  REPR,
  "; choose from .*?(?=; or pass --fresh if |$)",
  "^(?: {2}|Left out |Labels, never used ).*",
].join("|");

/** The text of a repr, unless it was cut or has characters that cannot be typed. */
const fromRepr = (repr) =>
  repr.at(-1) === repr[0] && !/\\[^\\']/.test(repr.replaceAll("\\\\", ""))
    ? repr.slice(1, -1).replace(/\\(.)/g, "$1")
    : undefined;
const fromShell = (word) => (word[0] === "'" ? word.slice(1, -1).replaceAll(`'"'"'`, "'") : word);

// Flags with values

const FLAG = [
  re`--(?:header-line|last-line) \d+`,
  re`--(?:date-order|method|promote|device) [a-z][a-z\d-]*`,
  re`--(?:decimal|na|ignore|sheet|kind|label)[ =]${SHELL_WORD}`,
  re`--kind .+?=(?:category|text)\b`,
  re`--label [\w@%+=:,./-]+(?=\.$)`,
].join("|");
const FLAGS = re`(?:${FLAG})(?: (?:${FLAG}))*`;

// A reply to an operation says "the option 'decimal' as '.' or ','": see data/readers/body_options.py.
const READING = "na|sheet|header_line|last_line|date_order|decimal|encoding";
const VALUE = re`(?:'[^']*'|"[^"]*")+|\d+|\w+-first`;
const OPTION = re`(?<= )(?<!has )the option '(${READING})'(?: as (${VALUE})(?: or (${VALUE}))?)?`;

/** A message with those options written as flags again, so that each phrase needs only one form. */
const withFlags = (text) =>
  text.replace(pattern(`${OPTION}|${USERS_TEXT}`, "g"), (whole, option, first, second) => {
    if (!option) return whole;
    const flag = `--${option.replace("_", "-")}`;
    return [first ? `${flag} ${first}` : flag, second && `${flag} ${second}`].filter(Boolean).join(" or ");
  });

/** The settings of a run of flags. */
function settingsOf(flags) {
  return flags.match(pattern(FLAG, "g")).map((flag) => {
    const [, name, word] = flag.match(/^--([a-z-]+).(.*)$/s);
    const [option, value] = [optionOf(name), fromShell(word)];
    if (option === "label") return { option: "use", column: value, value: "label" };
    if (option !== "kind") return { option, value };
    const [column, kind] = value.split(/=(?=[^=]*$)/);
    return /^COL(UMN)?=\w+$/.test(word) ? { option, value: kind } : { option, column, value: kind };
  });
}

const optionOf = (flag) => flag.replaceAll("-", "_");
const label = (option) => h("strong", labelOf(option));
const field = (option) => suggestion([{ option }], label(option));
const code = (value) => h("code", value);
const listed = (items) => items.map((item, at) => [at > 0 && (at < items.length - 1 ? ", " : " and "), item]);
const fieldOf = ({ option, column }) =>
  column === undefined ? label(option) : ["the ", label(option), " of ", code(column)];

/** "set Decimal to ,", as words that do so when they are clicked. */
function instruction(settings) {
  const [{ option, column, value }] = settings;
  if (option === "kind" && column === undefined) return ["set its ", field(option), " to ", code(value)];
  if (typeof value === "boolean") return suggestion(settings, value ? "tick " : "untick ", label(option));
  if (["na", "ignore"].includes(option))
    return suggestion(
      settings,
      "add ",
      listed(settings.map(({ value }) => code(value))),
      " to ",
      label(option),
    );
  return suggestion(settings, "set ", listed(settings.map(fieldOf)), " to ", code(value));
}

const setTo = (option, value) => instruction([{ option, value }]);
const asSet = (flags) => listed(settingsOf(flags).map((own) => [fieldOf(own), " set to ", code(own.value)]));
const variable = (flag) => code(`LATENTRY_${optionOf(flag).toUpperCase()}`);

const SHEET = re`${REPR}(?: \([\d,]+ rows\))?`;

/** A list of quoted names, each of which can be clicked to make it the Sheet. */
const sheets = (list) =>
  list
    .split(pattern(`(${REPR})`))
    .map((part, at) => (at % 2 ? suggestion([{ option: "sheet", value: fromRepr(part) }], part) : part));

// The phrases

/** In a template, `{option}` is a field of this form, and `[option]` one of another training. */
const fromTemplate = (template) =>
  template.split(/([{[]\w+[}\]])/).map((part, at) => {
    if (at % 2 === 0) return part;
    return (part[0] === "{" ? field : label)(part.slice(1, -1));
  });

/** Each is a regular expression, and a template or a function of its match. An earlier one goes first. */
const PHRASES = [
  // How a file is read
  [re`(?:(?:pass|use) |(?<=\bor ))(${FLAGS})`, (_, flags) => instruction(settingsOf(flags))],
  [re`(?<=\b[Ww]ith )${FLAGS}`, asSet],
  [re`(?<=such as )--method (?=[a-z])`, ""],
  [
    re`(?<=cells show )${FLAGS}`,
    (flags) => settingsOf(flags).map((own) => ["that ", fieldOf(own), " is ", code(own.value)]),
  ],
  [re`(?<=on the sheets |has records under )${SHEET}(?:, ${SHEET})*(?=(?: and others)?; pick one)`, sheets],
  [
    re`(?<=There is no )(?:sheet|list|encoding)(?= ['"])`,
    (word) => suggestion([{ option: word === "list" ? "sheet" : word }], word),
  ],
  [re`--sheet (${REPR}) reads those`, (_, name) => [setTo("sheet", fromRepr(name)), " to read those"]],
  ["(?<=pick one )with --sheet", "as the {sheet}"],
  ["(?<=pick (?:its|another) )sheet with --sheet", "{sheet}"],
  [
    re`(?<=; )--(sheet|image-size|last-line|header-line) (pick|set)s another`,
    (_, flag, verb) => ["use ", field(optionOf(flag)), ` to ${verb} another`],
  ],
  ["--image-size is for", "{image_size} is for"],
  [
    re`pass (a smaller |a longer |)--(encoding|image-size|time-limit)(?=[.,])`,
    (_, size, flag) => ["set ", size, field(optionOf(flag))],
  ],
  ["fix --header-line", "correct {header_line}"],
  [re`(?<=\b[Tt]he )--(encoding|last-line)(?= of )`, (_, flag) => label(optionOf(flag))],

  // Columns
  ["keep a column with --kind", "keep a column by setting its {kind}"],
  ["give its --kind", "set its {kind}"],
  ["has no --kind", "has no {kind}"],
  ["with --label(?=[.,])", "with a {use} of Label"],
  ["name their column in 'label'", "set the {use} of their column to Label"],
  ["every --label must", "every label must"],
  ["train without --label for it", "train a model that has it as an input"],

  // Methods and their options
  [
    re`pass (--set \w+=COLUMN(?: --set \w+=COLUMN)*)`,
    (_, flags) => ["name the column in ", listed(flags.match(/\w+(?==)/g).map(field))],
  ],
  ["with --set privileged=COL,COL", "in {privileged}, with commas between them"],
  ["with --set condition=COLUMN", "with a column's name in the method's option [condition]"],
  [re`The option '(\w+)'(?= cannot be )`, (_, option) => field(option)],
  [
    re`(?<=\b[Tt]he option )([a-z_]+)(?:=([\w.-]*\w))?`,
    (_, option, value) => [field(option), value ? ` (${value})` : ""],
  ],
  [
    re`(?<=; )(?:set|use) ([a-z_]+)=(\w+)(?=[., ])`,
    (_, option, value) => setTo(option, ["true", "false"].includes(value) ? value === "true" : value),
  ],
  [re`(?<=\b(?:The|give a|lower) )(?:time_limit|batch_size)\b`, field],
  ["(?<=name one )in 'from'", "in {from}"],
  ["With --from,", "With a model in {from},"],
  ["(?<=[Tt]he model )of --from", "in {from}"],
  ["takes no --from", "takes no model in {from}"],
  ["^--from(?= and the option )", "{from}"],
  [re`with --(from|encoding|id)(?=[.,])`, (_, option) => ["in ", field(option)]],

  // Retraining
  ["pass --fresh(?= if |\\.)", () => setTo("fresh", true)],
  [re`with --fresh (${FLAGS})`, (_, flags) => [fromTemplate("with [fresh] ticked, and "), asSet(flags)]],
  ["train it with --fresh", "retrain it with [fresh] ticked"],
  [
    re`run \x60latentry promote ([\w.-]+)@\d+\x60`,
    (_, model) => ["promote it under ", h("a", { href: link("models", model, "versions") }, "Versions")],
  ],

  // Rules
  ["^--rule and --no-rule", "{rule} and {no_rule}"],
  [re`^--(rule|no-rule)(?= ['"])`, (_, flag) => ["In ", field(optionOf(flag)), ","]],
  ["(?<=the inherited |that another )--rule", "rule"],
  ["give it to --no-rule", "add it to {no_rule}"],
  ["drop one with --no-rule TEXT", "to drop one, retrain with its text in [no_rule]"],
  [re`^(.*more about single columns), which --json lists`, (_, line) => `${line}, which Overview lists`],

  // The index. Only the command line and Python add rows to one.
  [
    re`train it with --index, or add rows with \x60latentry index [\w.-]+ DATA\x60`,
    "retrain it with [index] ticked",
  ],
  ["pass --no-index", () => setTo("index", false)],
  ["with --no-index", "with [index] unticked"],
  [
    "--no-index goes with neither --index nor --id; give one or the other",
    "An {id} needs {index} to be ticked",
  ],
  ["cannot be the --id", "cannot be the {id}"],
  ["with this --id", "with it as the [id]"],
  ["The column of --id", "The {id}"],
  ["leave --id out or ", ""],
  ["take the ids from another column", "choose another {id}"],
  ["--id gives ids", "an {id} gives ids"],
  [re`add them again with \x60latentry index\x60`, "ask whoever added them to add them again"],
  [re`that \x60latentry index\x60 added`, "that were added later"],
  [re`that \x60latentry index\x60 adds`, "that are added after training"],
  [
    re`delete it, and \x60latentry index [\w.@-]+\x60 makes it again`,
    "ask the service's operator to delete it and index the model again",
  ],

  // The service's own settings
  [re`raise --(max-[a-z-]+)`, (_, flag) => ["ask the service's operator to raise ", variable(flag)]],
  [
    re`(?<=\(|within )(?:see )?--(max-job-(?:bytes|seconds))`,
    (_, flag) => ["the service's ", variable(flag)],
  ],
  ["add it to --backbones", "allow it"],
  ["set keys, or pass --allow-no-keys", "ask its operator to set keys"],
  [re`pass --redis and run \x60latentry worker\x60`, "ask the service's operator to run a worker"],

  // What other callers would do with a command or a route
  [re`, so check --store and the working folder, or run \x60latentry train\x60`, ", so train one first"],
  [re`\x60GET /jobs\x60 and \x60latentry jobs\x60 list them`, "the Jobs page lists them"],
  ["send the file to POST /datasets and use its id", "upload the file again"],
  [re`\x60latentry score --top\x60 ranks them all`, "to score them all, give the file to Try it"],
  [re`give \x60latentry report\x60 a file of them`, "train on more of them"],

  [USERS_TEXT, (text) => text],
].map(([source, words]) => [pattern(source, "y"), words]);

const ANY_PHRASE = pattern(PHRASES.map(([{ source }]) => source).join("|"), "g");

function phraseAt(text, index) {
  for (const [phrase, words] of PHRASES) {
    phrase.lastIndex = index;
    const match = phrase.exec(text);
    if (match) return [match, words];
  }
}
