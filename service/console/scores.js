// Anomaly scores as the console shows them.

import { badge } from "./widgets.js";

export const isOdd = (score) => score > 1;

/** To two places, but so that a score over 1 never reads as 1.00. */
export const scoreText = (score) => (isOdd(score) ? Math.max(score, 1.01) : score).toFixed(2);

export const markedScore = (score) => [scoreText(score), isOdd(score) && [" ", badge("warning", "Odd")]];
