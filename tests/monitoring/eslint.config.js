import js from "@eslint/js";

const WRITES_MARKUP = "Text from the server must enter the page as text nodes.";

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's names, and checks them.
      "no-undef": "off",
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        { property: "innerHTML", message: WRITES_MARKUP },
        { property: "outerHTML", message: WRITES_MARKUP },
        { property: "insertAdjacentHTML", message: WRITES_MARKUP },
      ],
    },
  },
];
