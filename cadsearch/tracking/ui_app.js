// This runs before MLflow's own scripts.

// MLflow applies a saved view only to an address that has no order or filter yet, and then writes
// those into the address. Taking them out again keeps the view's columns on reload and on Back.
function reopenSavedView() {
  const [page, query] = location.hash.split("?");
  const given = new URLSearchParams(query);
  if (!given.has("viewStateShareKey")) return;
  const wanted = ["workflowType", "viewStateShareKey", "compareRunsMode"];
  const kept = new URLSearchParams([...given].filter(([name]) => wanted.includes(name)));
  history.replaceState(history.state, "", `${page}?${kept}`);
}
reopenSavedView();
addEventListener("popstate", reopenSavedView);

// The front page, and an experiment's first page, are about tracing language models.
localStorage["mlflow.workflowType_v1"] ??= JSON.stringify("machine_learning");
if (["", "#/"].includes(location.hash)) {
  history.replaceState(null, "", "#/experiments?workflowType=machine_learning");
}

// The server refuses the Assistant, so its panel and its buttons would only show errors.
const style = document.head.appendChild(document.createElement("style"));
style.textContent = "[data-assistant-ui], [data-component-id*='assistant'] { display: none !important }";
