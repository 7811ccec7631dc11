import { leaveForLogin, reportActivity } from "../session.js";

const CASES = "/api/v1/cases/";
const SERVER = document.body.dataset.server ?? "portal";
const UNREACHABLE = `The ${SERVER} cannot be reached. Check the connection and try again.`;

export class ApiError extends Error {
  constructor(status, body = {}) {
    super(explain(status, body));
    this.status = status;
    this.needsBlackingOut = Boolean(body.needs_blacking_out);
  }
}

function explain(status, body) {
  if (status === 0) return UNREACHABLE;
  if (status === 401) return "You are logged out. Reload the page to log in again.";
  const sentences = (value) => (typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap(sentences));
  return body.detail ?? (sentences(body).join(" ") || `The ${SERVER} answered with error ${status}.`);
}

const csrf = () => ({ "X-CSRFToken": document.querySelector("[name=csrfmiddlewaretoken]").value });

export const request = (path, options) => requestUrl(CASES + path, options);

export async function requestUrl(url, { method = "GET", json, form } = {}) {
  // The page also asks unprompted, so only the clinician's own input keeps the login alive.
  const headers = { ...csrf(), "X-Background": "1" };
  if (json) headers["Content-Type"] = "application/json";
  const body = json ? JSON.stringify(json) : form;
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new ApiError(0);
  });
  if (response.status === 401) leaveForLogin();
  if (!response.ok) throw new ApiError(response.status, await response.json().catch(() => ({})));
  return response;
}

// Lists become repeated fields. A file is sent under a neutral name, since its own often names the patient.
export function formOf(fields) {
  const form = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values ?? []].flat()) {
      if (value instanceof Blob) form.append(name, value, "upload");
      else form.append(name, value);
    }
  }
  return form;
}

// Not fetch, which cannot report how much has been sent.
export function upload(path, fields, onProgress) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    xhr.open("POST", CASES + path);
    xhr.responseType = "json";
    for (const header of Object.entries(csrf())) xhr.setRequestHeader(...header);
    xhr.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    xhr.onerror = () => reject(new ApiError(0));
    xhr.onload = () => (xhr.status < 300 ? resolve(xhr.response) : reject(new ApiError(xhr.status, xhr.response ?? {})));
    // A large zip can take longer than a login may be idle.
    const staying = setInterval(reportActivity, 1000);
    xhr.onloadend = () => clearInterval(staying);
    xhr.send(formOf(fields));
  });
}

export const boxText = (box) => [box.x, box.y, box.width, box.height].join(",");
