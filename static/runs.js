// The form for a new run offers only what its task and strategy can use.
const { strategies, methods } = JSON.parse(document.getElementById("choices").textContent);
const { task, strategy, architecture, reads, rounds } = document.getElementById("new-run").elements;

// A browser leaves a disabled choice out of the form, so the choice must move where the admin sees it.
function offer(select, allowed) {
  for (const option of select.options) option.disabled = option.value !== "" && !allowed.includes(option.value);
  if (select.selectedOptions[0].disabled) select.selectedIndex = [...select.options].findIndex((each) => !each.disabled);
}

function show() {
  offer(strategy, strategies[task.value]);
  const method = methods[strategy.value];
  for (const [select, allowed] of [[architecture, method.architectures], [reads, method.reads]]) {
    offer(select, allowed);
    select.options[0].text = `default (${allowed[0]})`;
  }
  for (const counts of document.querySelectorAll("[data-task]")) counts.hidden = counts.dataset.task !== task.value;
  rounds.placeholder = method.rounds;
  for (const part of document.querySelectorAll("[data-strategies]")) {
    part.hidden = !part.dataset.strategies.split(" ").includes(strategy.value);
    for (const control of part.querySelectorAll("input, select")) control.disabled = part.hidden;
    // A list with nothing ticked is not sent at all, and would fall back to its default.
    part.querySelector("fieldset input")?.setCustomValidity(part.querySelector(":checked") ? "" : "Tick your choices.");
  }
}

task.form.addEventListener("change", show);
// A browser cannot point at a problem in a closed section.
task.form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
show();
