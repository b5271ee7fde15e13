// The API reference. "Try it out" acts as whoever is signed in.
(() => {
  const domNode = document.getElementById("api-docs");
  SwaggerUIBundle({
    domNode,
    url: domNode.dataset.schema,
    // The default sends the schema's address to a validator on the internet.
    validatorUrl: null,
    requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, "X-CSRFToken": domNode.dataset.csrf } }),
  });
})();
