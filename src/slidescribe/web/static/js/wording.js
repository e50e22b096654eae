// The words that differ between reviewing drafts and confirming labels. The decisions that they stand for do not.

const WORDINGS = {
  drafts: {
    accept: "Accept",
    reject: "Reject",
    verdicts: { accepted: "Accepted", corrected: "Corrected", rejected: "Rejected", reopened: "Reopened" },
    own: "Your report",
    relisted: "The run was drafted again, and the worklist is the new one.",
    otherTissue: "its slides have changed",
  },
  labels: {
    accept: "Confirm",
    reject: "Leave out",
    verdicts: { accepted: "Confirmed", corrected: "Corrected", rejected: "Left out", reopened: "Reopened" },
    own: "Your label",
    relisted: "The reports were read again, and the list is the new one.",
    otherTissue: "its report or its slides have changed",
  },
};

export let wording = WORDINGS.drafts;

export function useWording(kind) {
  wording = WORDINGS[kind] ?? wording;
}
