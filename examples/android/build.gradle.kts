// Put ferry.aar beside this file, and a float32 picture classifier in src/main/assets/model.tflite.
plugins {
    id("com.android.application") version "8.7.3"
    kotlin("android") version "2.0.21"
}

android {
    namespace = "ferry.example"
    compileSdk = 35
    defaultConfig {
        minSdk = 28 // for ImageDecoder; Ferry itself needs 24
        targetSdk = 35
    }
    // Only an uncompressed asset can be mapped.
    androidResources.noCompress += listOf("tflite", "circle", "litertlm", "task")
    kotlinOptions.jvmTarget = "1.8"
}

dependencies {
    implementation(files("ferry.aar"))
}
