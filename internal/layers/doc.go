// Package layers holds the test that keeps each package to the imports that the architecture allows it.
package layers
