// What people come to do with a model, and the operation and options that do each.

import { NOUNS } from "../format.js";

/**
 * The tasks that suit a model, the most wanted first. A task's options `start` with some values, and its `fixed`
 * ones are always sent. `saved` is how the name of its download ends.
 */
export function tasksFor({ kind, operations, model }) {
  const [rows, isTable] = [`${NOUNS[kind]}s`, kind === "table"];
  const tasks = [
    {
      name: "anomalies",
      title: "Find anomalies",
      about: `Scores ${rows} by how odd they are, and says where the fault lies.`,
      operation: "score",
      fixed: { explain: true, keep: "*" },
      saved: "scores",
    },
    {
      name: "gaps",
      title: { table: "Fill gaps", image: "Clean images", ratings: "Predict ratings" }[kind],
      about: {
        table:
          "Imputes missing values. With “Only missing” off, it also repairs cells that are plainly wrong.",
        image: "Removes noise, and fills in missing pixels.",
        ratings: "Gives each user's likely rating of every item.",
      }[kind],
      operation: "denoise",
      start: isTable ? { only_missing: true } : {},
      saved: kind === "image" ? "cleaned" : "filled",
    },
    {
      name: "segments",
      title: "Segment",
      about: `Puts ${rows} in the clusters that the model found.`,
      operation: "cluster",
      saved: "segments",
    },
    {
      name: "similar",
      title: `Find similar ${rows}`,
      about: `Looks up the nearest ${rows} in the model's index.`,
      operation: "similar",
      saved: "similar",
    },
    {
      name: "synthetic",
      title: `Make synthetic ${rows}`,
      about: `Draws new ${rows} like those that the model learned from.`,
      operation: "generate",
      start: { count: { table: "100", image: "24", ratings: "10" }[kind] },
      // A version from 0.1.0 has no record of its training file's other columns.
      fixed: model?.schema.file_order?.length ? { keep: "*" } : {},
      saved: "synthetic",
    },
    {
      name: "predict",
      title: "Predict labels",
      about: "Predicts the label columns that the model learned from.",
      operation: "predict",
      saved: "predictions",
    },
    {
      name: "embed",
      title: "Embed",
      about: `Turns ${rows} into codes (embeddings), for use in other programs.`,
      operation: "encode",
      saved: "codes",
    },
    {
      name: "rebuild",
      title: "Reconstruct",
      about: `Rebuilds ${rows} from their codes, which shows what the codes keep.`,
      operation: "reconstruct",
      saved: "rebuilt",
    },
  ];
  // An index can be added, so the admin is told how.
  const isOffered = ({ operation }) => operations.includes(operation) || (operation === "similar" && model);
  return tasks.filter(isOffered).map((task) => ({ start: {}, fixed: { keep: "*" }, ...task }));
}
