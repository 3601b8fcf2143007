// The service's preview of the form's job. The console computes none of it by itself.

import { path } from "../address.js";
import { bodyProperties, typed, without } from "../fields.js";
import { post } from "../service.js";
import { SETTINGS } from "./draft.js";

/** A data set as it is read with these `settings`. Its messages call it by this `file_name`. */
export const readAgain = ({ id, file_name }, settings, signal) =>
  post(path("datasets", id, "preview", { file_name }), settings, signal);

export class Preview {
  plan = null; // the reply of POST /jobs/preview
  dataset; // the file with its own inferred columns, which a first training chooses from
  #form;
  #asked = {}; // the latest request: its body as `key`, its `controller`, and `done`
  #readWith = { plan: "{}", dataset: "{}" }; // the reading settings, as JSON, of `plan` and of `dataset`
  #refusal = null; // the error for the reading settings that the form was opened with

  /** `model` is the name to retrain, if any. */
  constructor({ api, draft, uploaded, model, signal }) {
    this.#form = { api, draft, uploaded, model, signal };
    this.dataset = uploaded;
  }

  /** Loads what the form needs. For a plain first training, the upload's own description is enough. */
  async start() {
    if (!this.#form.model && this.isRead) return;
    await this.update().catch((error) => {
      if (error.name === "AbortError") throw error;
      this.#refusal = error.message;
    });
  }

  /** Whether what is shown was read with the form's present reading settings. */
  get isRead() {
    return this.#readWith.plan === JSON.stringify(this.#form.draft.reading);
  }

  /** Why the file cannot be read as the job needs, if it cannot. */
  get fileProblem() {
    const { plan, dataset } = this;
    if (this.#refusal || !plan) return this.#refusal ?? dataset.problem;
    return plan.rows === null && (plan.base || dataset.problem) ? plan.problem : null;
  }

  /** The rows and columns that are shown, as text to compare. */
  get summary() {
    const { rows, schema } = this.plan ?? this.dataset;
    return JSON.stringify([rows, schema]);
  }

  /** Makes the next `update` ask again, as when the model has changed. */
  forget() {
    this.#asked.key = null;
  }

  /** Whether the latest request was for the draft as it now is. */
  get isCurrent() {
    return this.#request().key === this.#asked.key;
  }

  #request() {
    const { api, draft, uploaded, model } = this.#form;
    // The name of a new model, and the job's own settings, do not change the plan.
    const properties = without(bodyProperties(api.paths["/jobs"].post), SETTINGS);
    const body = { ...draft.job(uploaded, properties), model };
    const reading = JSON.stringify(draft.reading);
    return { body, reading, key: JSON.stringify([body, reading]) };
  }

  /** Plans the draft as it now is. A request for an earlier draft is abandoned, and its promise rejects. */
  update() {
    const { body, reading, key } = this.#request();
    if (key !== this.#asked.key) {
      this.#asked.controller?.abort();
      const asked = (this.#asked = { key, controller: new AbortController() });
      asked.done = this.#ask(body, reading, AbortSignal.any([this.#form.signal, asked.controller.signal]));
      asked.done.catch(() => (asked.key = null));
    }
    return this.#asked.done;
  }

  async #ask(body, reading, signal) {
    const { api, uploaded, model } = this.#form;
    let [dataset, readWith] = [this.dataset, this.#readWith.dataset];
    if (reading === "{}") [dataset, readWith] = [uploaded, reading];
    else if (reading !== readWith && (!model || body.fresh)) {
      const properties = bodyProperties(api.paths["/datasets/{id}/preview"].post);
      const settings = typed(properties, JSON.parse(reading));
      [dataset, readWith] = [await readAgain(uploaded, settings, signal), reading];
    }
    const plan = await post("jobs/preview", body, signal);
    signal.throwIfAborted();
    Object.assign(this, { dataset, plan });
    this.#readWith = { dataset: readWith, plan: reading };
    this.#refusal = null;
  }
}
