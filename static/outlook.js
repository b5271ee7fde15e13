// The outlook is on show only while it answers the plan in the boxes, in whatever order the answers arrive.
(() => {
  const form = document.getElementById("plan");
  const outlook = document.getElementById("outlook");
  if (!form) return;
  const { uf_goal_ml: goal, planned_minutes: minutes } = form.elements;

  const isAskedNow = (plan) => plan.uf_goal_ml === goal.value && plan.planned_minutes === minutes.value;
  let answered = { uf_goal_ml: goal.defaultValue, planned_minutes: minutes.defaultValue };

  function hideIfOutdated() {
    outlook.setAttribute("aria-busy", !isAskedNow(answered));
  }

  outlook.addEventListener("htmx:beforeSwap", ({ detail }) => {
    const { uf_goal_ml, planned_minutes } = detail.requestConfig.parameters;
    const asked = { uf_goal_ml, planned_minutes };
    detail.shouldSwap &&= isAskedNow(asked);
    if (detail.shouldSwap) answered = asked;
  });
  outlook.addEventListener("htmx:afterSwap", hideIfOutdated);
  form.addEventListener("input", hideIfOutdated);

  // After Back, a browser may put other values in the boxes than those that the page was drawn for.
  addEventListener("pageshow", () => isAskedNow(answered) || announce(goal));

  function announce(box) {
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  // A choice only fills the boxes. Saving the plan stays a person's act.
  document.addEventListener("click", ({ target }) => {
    const choice = target.closest("[data-goal]")?.dataset;
    if (!choice) return;

    [goal.value, minutes.value] = [choice.goal, choice.minutes];
    [goal, minutes].forEach(announce);
    goal.focus();
  });
})();
