// The worklist's search. Names match by any part. Reports match by their words, each of which must occur.

const NEGATION = /^(no|not|non|without)$/;
const GRADE = /^\d\d?$/;
// A longer word may be the end of another, as "carcinoma" is.
const MIN_LETTERS_INSIDE_A_WORD = 5;

export const folded = (text) => text.normalize("NFC").toLowerCase().replace(/\s+/g, " ");

/** Returns a test of `{names, words}`, both folded, or null for an empty query. */
export function matcher(query) {
  const tests = phrasesOf(folded(query).split(" ").filter(Boolean)).map((phrase) => {
    const pattern = patternOf(phrase);
    return ({ names, words }) => names.includes(phrase.join(" ")) || pattern.test(words);
  });
  return tests.length ? (row) => tests.every((test) => test(row)) : null;
}

/** A negation goes with the word after it, and a grade with the word before it. */
function phrasesOf(words) {
  const phrases = [];
  for (const [index, word] of words.entries()) {
    if (index && (NEGATION.test(words[index - 1]) || GRADE.test(word))) phrases.at(-1).push(word);
    else phrases.push([word]);
  }
  return phrases;
}

function patternOf(phrase) {
  const [first, ...rest] = phrase.map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  const start = /^\p{L}+$/u.test(first) && first.length >= MIN_LETTERS_INSIDE_A_WORD ? "" : "(?<![\\p{L}\\d])";
  // A few words may stand between, as in "Gleason's score 7" and "no evidence of tumor".
  const joined = rest.map((word) =>
    GRADE.test(word) ? `[\\p{L}']*(?: \\p{L}+)?[ :(=]+${word}` : `[ -](?:\\p{L}+ ){0,2}${word}`,
  );
  const end = /\d$/.test(phrase.at(-1)) ? "(?!\\d)" : NEGATION.test(phrase.at(-1)) ? "(?!\\p{L})" : "";
  return new RegExp(`(?<!non-?)${start}${first}${joined.join("")}${end}`, "u");
}
